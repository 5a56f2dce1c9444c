#include <complex>
#include <numeric>
#include <thread>
#include <vector>

static double energy(const std::vector<double> &values) {
    return std::inner_product(values.begin(), values.end(), values.begin(), 0.0); // sum
}

__attribute__((noinline)) void rotate(std::vector<std::complex<double>> &all, std::complex<double> by) {
    for (auto &each : all) // complex
        each *= by;
}

__attribute__((noinline)) void copy(char *to, const char *from, unsigned long size) {
#ifdef __x86_64__
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory"); // string
#endif
}

int main(int count, char **) {
    std::vector<double> values(1000 * count, 1.0);
    std::thread([&] {
        for (int turn = 0; turn < 60000; turn++) values[0] = 1 / energy(values);
    }).join();
    std::vector<std::complex<double>> points(1000 * count, 1.0);
    for (int turn = 0; turn < 2000; turn++) rotate(points, {0.6 * count, 0.8});
    std::vector<char> to(1 << 22), from(1 << 22);
    for (int turn = 0; turn < 500; turn++) copy(to.data(), from.data(), to.size());
}
