/* The library that `storm` loads and unloads. */

long sum_of_squares(long count)
{
    volatile long sum = 0;
    for (long i = 1; i <= count; i++)
        sum += i * i;
    return sum;
}
