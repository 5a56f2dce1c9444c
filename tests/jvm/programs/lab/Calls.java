package lab;

import java.util.ArrayList;

/** Crosses between Java and C in every way. A comment gives the FLOPs that its line causes in C. */
public class Calls {
    static native void work(int flops);
    static native double weigh(int a, double b, long c, float d, int e, int f, int g, int h, double i,
                               double j, double k, double l, double m, double n, double o, int p);
    static native double around(int depth);
    static native void fail();
    static native void inPool(int flops);
    static native void fromOwnThread();
    static native boolean faultIsAtItsOwnAddress();

    static int[] absent;
    static int caught;

    /** Compiled code finds the null by a fault, and the collector stops it by another. */
    static double callback(int depth) {
        for (int i = 0; i < 20000; i++) {
            try {
                caught += (i % 5000 == 4999 ? absent : new int[1]).length;
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        if (depth == 0) System.gc();
        return depth == 0 ? 0.5 : around(depth - 1); // 5 * 200
    }

    static void attached() {
        work(77); // 77
    }

    static void inThread() {
        work(10); // 40 * 10
    }

    public static void main(String[] arguments) throws Exception {
        System.load(arguments[0]); // 9
        for (int i = 0; i < 30000; i++) work(3); // 30000 * 3
        System.out.println(weigh(1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16));
        System.out.println(around(5) + " " + caught); // 200
        try {
            fail(); // 11
        } catch (IllegalStateException expected) {
            System.out.println(expected.getMessage());
        }
        inPool(1000); // 1000
        inPool(2000); // 2000
        fromOwnThread(); // 500
        for (int round = 0; round < 10; round++) {
            var threads = new ArrayList<Thread>();
            for (int i = 0; i < 4; i++) threads.add(new Thread(Calls::inThread));
            for (Thread each : threads) each.start();
            for (Thread each : threads) each.join();
        }
        System.out.println(faultIsAtItsOwnAddress() + " " + callback(0));
        System.exit(3);
    }
}
