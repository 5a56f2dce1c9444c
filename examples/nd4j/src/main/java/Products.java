import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.factory.Nd4j;

/** Work in BLAS, in ND4J's own loops and in Java. Arguments: the matrices' size, and the rounds. */
public class Products {
    static INDArray multiply(INDArray a, INDArray b) {
        return a.mmul(b);
    }

    static void blend(INDArray a, INDArray b) {
        for (int i = 0; i < 20; i++) a.muli(0.5).addi(b);
    }

    static void smooth(double[] values) {
        for (int i = 0; i < values.length; i++) values[i] = values[i] * 0.5 + 1.0;
    }

    public static void main(String[] arguments) {
        int size = arguments.length > 0 ? Integer.parseInt(arguments[0]) : 1500;
        int rounds = arguments.length > 1 ? Integer.parseInt(arguments[1]) : 40;
        INDArray a = Nd4j.ones(DataType.FLOAT, size, size), b = a.dup();
        double[] values = new double[4096];
        double total = 0;
        for (int round = 0; round < rounds; round++) {
            try (INDArray product = multiply(a, b)) {
                total += product.getDouble(0, 0);
            }
            blend(a, b);
            for (int i = 0; i < 20000; i++) smooth(values);
        }
        System.out.println(total + " " + values[0]);
    }
}
