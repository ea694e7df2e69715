public class Hot {
    static int leaf(int x) {
        for (int i = 0; i < 100000; i++) x = x * 1103515245 + (i ^ x >>> 3);
        return x;
    }

    public static void main(String[] arguments) {
        int x = 1;
        for (int i = 0; i < 2000; i++) x = leaf(x);
        System.out.println(x);
    }
}
