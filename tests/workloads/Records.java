import java.io.IOException;
import java.util.TreeMap;
import java.util.concurrent.Semaphore;

/**
 * Fills sorted maps, under the JIT compiler and the garbage collector. It talks as workload.h
 * describes, and answers each step with "alive".
 */
public class Records {
    static int digest() {
        TreeMap<String, Integer> records = new TreeMap<>();
        for (int id = 0; id < 20000; id++) records.merge("user " + id * 7919 % 5003, id, Integer::sum);
        return records.toString().hashCode();
    }

    public static void main(String[] arguments) throws IOException {
        int expected = digest();
        Semaphore rounds = new Semaphore(0);
        Thread worker = new Thread(() -> {
            while (digest() == expected) rounds.release();
            System.out.println("FAIL: the digest changed");
            System.exit(1);
        });
        worker.setDaemon(true);
        worker.start();

        System.out.println("ready");
        while (System.in.read() >= 0) {
            rounds.drainPermits();
            rounds.acquireUninterruptibly();
            System.out.println("alive");
        }
        System.out.println("ok");
    }
}
