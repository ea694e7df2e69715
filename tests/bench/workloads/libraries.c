/* Spends a second of CPU time in the library that its argument names. It declares the few functions
 * that it calls, so that it can be linted where the libraries are not installed. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    SIZE = 1 << 16,
    ORDER = 300,
};

/* NOLINTBEGIN(bugprone-reserved-identifier) */
void __gmpz_init(void *);
void __gmpz_fac_ui(void *, unsigned long);
void __gmpz_powm(void *, const void *, const void *, const void *);
void __gmpz_add_ui(void *, const void *, unsigned long);
char *__gmpz_get_str(char *, int, const void *);
/* NOLINTEND(bugprone-reserved-identifier) */
void cblas_dgemm(int, int, int, int, int, int, double, const double *, int, const double *, int,
                 double, double *, int);
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float,
                 float *, int);
void dgesv_(const int *, const int *, double *, const int *, int *, double *, const int *, int *);
int sodium_init(void);
int crypto_secretbox_easy(void *, const void *, unsigned long long, const void *, const void *);
int crypto_scalarmult(void *, const void *, const void *);
const char *gcry_check_version(const char *);
void gcry_md_hash_buffer(int, void *, const void *, size_t);
int gcry_cipher_open(void **, int, int, unsigned);
int gcry_cipher_setkey(void *, const void *, size_t);
int gcry_cipher_encrypt(void *, void *, size_t, const void *, size_t);
void gcry_cipher_close(void *);
void nettle_gcm_aes128_set_key(void *, const void *);
void nettle_gcm_aes128_encrypt(void *, size_t, void *, const void *);
void nettle_sha512_init(void *);
void nettle_sha512_update(void *, size_t, const void *);
void nettle_chacha_crypt(void *, size_t, void *, const void *);

static _Alignas(64) unsigned char input[SIZE] = {9}, output[2 * SIZE], key[32] = {1}, state[SIZE];

static void gmp(void)
{
    static void *numbers[3][2];
    for (int i = 0; i < 3 && !numbers[i][1]; i++)
        __gmpz_init(numbers[i]);
    __gmpz_fac_ui(numbers[0], 30000);
    free(__gmpz_get_str(NULL, 10, numbers[0]));
    __gmpz_fac_ui(numbers[0], 300);
    __gmpz_add_ui(numbers[1], numbers[0], 1);
    __gmpz_powm(numbers[2], numbers[0], numbers[0], numbers[1]);
}

static void openblas(void)
{
    enum {
        BY_ROWS = 101,
        AS_IT_IS = 111
    };
    static double a[ORDER * ORDER], b[ORDER * ORDER];
    static float c[ORDER * ORDER], d[ORDER * ORDER];
    int order = ORDER, pivots[ORDER], failure;
    for (int i = 0; i < ORDER * ORDER; i++)
        a[i] = i % (ORDER + 1) ? i % 7 : ORDER * 10;
    cblas_dgemm(BY_ROWS, AS_IT_IS, AS_IT_IS, ORDER, ORDER, ORDER, 1, a, ORDER, a, ORDER, 0, b,
                ORDER);
    cblas_sgemm(BY_ROWS, AS_IT_IS, AS_IT_IS, ORDER, ORDER, ORDER, 1, c, ORDER, c, ORDER, 0, d,
                ORDER);
    dgesv_(&order, &order, a, &order, pivots, b, &order, &failure);
}

static void sodium(void)
{
    if (sodium_init() < 0 || crypto_secretbox_easy(output, input, SIZE, key, key) ||
        crypto_scalarmult(output, key, input))
        abort();
}

static void gcrypt(void)
{
    enum {
        SHA1 = 2,
        SHA512 = 10,
        AES = 7,
        GCM = 9,
        CHACHA20 = 316,
        POLY1305 = 10
    };
    static const int ciphers[][2] = {{AES, GCM}, {CHACHA20, POLY1305}};
    gcry_check_version(NULL);
    gcry_md_hash_buffer(SHA1, output, input, SIZE);
    gcry_md_hash_buffer(SHA512, output, input, SIZE);
    for (int i = 0; i < 2; i++) {
        void *cipher;
        if (gcry_cipher_open(&cipher, ciphers[i][0], ciphers[i][1], 0) ||
            gcry_cipher_setkey(cipher, key, sizeof key) ||
            gcry_cipher_encrypt(cipher, output, SIZE, input, SIZE))
            abort();
        gcry_cipher_close(cipher);
    }
}

static void nettle(void)
{
    memset(state, 0, sizeof state);
    nettle_gcm_aes128_set_key(state, key);
    nettle_gcm_aes128_encrypt(state, SIZE, output, input);
    nettle_sha512_init(state);
    nettle_sha512_update(state, SIZE, input);
    nettle_chacha_crypt(state, SIZE, output, input);
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        void (*run)(void);
    } libraries[] = {{"gmp", gmp},
                     {"openblas", openblas},
                     {"sodium", sodium},
                     {"gcrypt", gcrypt},
                     {"nettle", nettle}};
    for (size_t i = 0; argc == 2 && i < sizeof libraries / sizeof *libraries; i++) {
        if (strcmp(argv[1], libraries[i].name) == 0) {
            while (clock() < CLOCKS_PER_SEC)
                libraries[i].run();
            return 0;
        }
    }
    fputs("usage: libraries gmp|openblas|sodium|gcrypt|nettle\n", stderr);
    return 2;
}
