#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

namespace physics {
struct Field {
    std::vector<double> values;
    __attribute__((noinline)) double energy() const {
        return std::inner_product(values.begin(), values.end(), values.begin(), 1.0); // product: 2
    }
    __attribute__((noinline)) void damp(double by) {
        std::for_each(values.begin(), values.end(), [by](double &value) {
            value *= by; // lambda: 1
        });
    }
};
}

int main(int count, char **) {
    physics::Field field{std::vector<double>(1002 + count, 1.0)};
    bool lost = false;
    for (int turn = 0; turn < 50; turn++) {
        field.damp(count ? 0.99 : 0.5);
        lost |= field.energy() < 1;
    }
    return lost;
}
