public class Chain {
    static int leaf(int x) {
        for (int i = 0; i < 10000; i++) x = x * 1103515245 + (i ^ x >>> 3);
        return x;
    }

    static int middle(int x) {
        return leaf(x) + 1;
    }

    static int outer(int x) {
        return middle(x) + 1;
    }

    public static void main(String[] arguments) {
        int x = 1;
        for (int i = 0; i < 20000; i++) x = outer(x);
        System.out.println(x);
    }
}
