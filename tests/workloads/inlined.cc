/* Spends its time in `geometry::Grid::sum`, which is inlined through `geometry::measure` into
 * the private function `survey`. */
#include "tests/workloads/workload.h"

namespace geometry
{
template <typename T> struct Grid {
    T cells[256]; // NOLINT(misc-non-private-member-variables-in-classes)

    __attribute__((always_inline)) T sum(T rounds) const
    {
        T total = 0;
        // clang-format off
        for (T i = 0; i < rounds; i++) { total = total * 31 + cells[total & 255]; } // the hot line
        // clang-format on
        return total;
    }
};

__attribute__((always_inline)) inline unsigned long measure(const Grid<unsigned long> &grid)
{
    return grid.sum(2000000) + 1; // the inlined call
}
} // namespace geometry

FRAME static void survey(geometry::Grid<unsigned long> &grid)
{
    grid.cells[0] = geometry::measure(grid);
}

int main()
{
    static geometry::Grid<unsigned long> grid;
    say("ready");
    while (undisturbed())
        survey(grid);
    return succeed();
}
