import java.lang.management.ManagementFactory;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Prints the CPU seconds of one slice of a workload for each line of input, as turns.py expects. */
public class Nd4jTurns {
    public static void main(String[] arguments) throws Exception {
        int size = arguments[0].equals("small_calls") ? 4 : 1500;
        INDArray a = Nd4j.ones(DataType.FLOAT, size, size), b = a.dup();
        Runnable slice = () -> Products.multiply(a, b).close();
        if (arguments[0].equals("elementwise")) slice = () -> Products.blend(a, b);
        if (size == 4) slice = () -> { for (int i = 0; i < 40; i++) Products.blend(a, b); };
        for (int warm = 0; warm < 10; warm++) slice.run();
        var clock = ManagementFactory.getThreadMXBean();
        do {
            long start = clock.getCurrentThreadCpuTime();
            slice.run();
            System.out.println((clock.getCurrentThreadCpuTime() - start) / 1e9);
        } while (System.in.read() >= 0);
    }
}
