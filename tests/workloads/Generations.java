// Runs one class, and at a step unloads it, with its compiled code, and runs another.
// It talks as workload.h describes, and answers the step with "ready".
import java.net.URL;
import java.net.URLClassLoader;
import java.util.function.LongUnaryOperator;

public class Generations {
    public static class First implements LongUnaryOperator {
        public long applyAsLong(long value) {
            for (int i = 0; i < 1000; i++) value = value * 31 + (value >> 7);
            return value;
        }
    }

    public static class Second implements LongUnaryOperator {
        public long applyAsLong(long value) {
            for (int i = 0; i < 1000; i++) value = value * 37 + (value >> 5);
            return value;
        }
    }

    static void runUntilStep(String name) throws Exception {
        URL[] path = {Generations.class.getProtectionDomain().getCodeSource().getLocation()};
        try (URLClassLoader loader = new URLClassLoader(path, null)) {
            var work = (LongUnaryOperator) loader.loadClass(name).getConstructor().newInstance();
            System.out.println("ready");
            for (long value = 1; System.in.available() == 0; )
                for (int i = 0; i < 1000; i++) value = work.applyAsLong(value);
            System.in.read();
        }
    }

    public static void main(String[] arguments) throws Exception {
        runUntilStep("Generations$First");
        System.gc();
        runUntilStep("Generations$Second");
        while (System.in.read() >= 0) continue;
        System.out.println("ok");
    }
}
