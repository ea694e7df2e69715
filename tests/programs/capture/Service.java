/* Prints a line once its work is compiled, and goes on until it is stopped. */
public class Service {
    static int step(int x) {
        for (int i = 0; i < 1000; i++) x = x * 1103515245 + (i ^ x >>> 3);
        return x;
    }

    static volatile int result;

    public static void main(String[] arguments) {
        for (long round = 0; ; round++) {
            result = step(result);
            if (round == 20000) System.out.println("ready");
        }
    }
}
