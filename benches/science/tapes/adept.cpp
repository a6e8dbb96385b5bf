// The problems of ../scalars.rs on Adept's expression templates, and on plain doubles.
#include <adept.h>

#include <array>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <vector>

using std::array, std::vector;

template <class T> T minor_of(const T* row, int rows, int n, int* next) {
    if (rows == 1) return row[next[n]];
    T sum = 0.0;
    bool is_even = true;
    for (int before = n, column = next[n]; column < n; before = column, column = next[column], is_even = !is_even) {
        next[before] = next[column];
        T rest = minor_of(row + n, rows - 1, n, next);
        next[before] = column;
        if (is_even) sum += row[column] * rest; else sum -= row[column] * rest;
    }
    return sum;
}

template <class T> T det(const vector<T>& a) {
    int n = std::sqrt(a.size());
    vector<int> next(n + 1);
    for (int i = 0; i < n; i++) next[i] = i + 1;
    return minor_of(a.data(), n, n, next.data());
}

template <class T> T lstm(const vector<T>& weights, const vector<double>& start, const vector<double>& sequence, int width) {
    const T* outer = &weights[4 * start.size()];
    vector<T> state(start.begin(), start.end()), x(width);
    T total = 0.0;
    for (const double* now = sequence.data(); now + width <= &sequence.back(); now += width) {
        for (int i = 0; i < width; i++) x[i] = now[i] * outer[i];
        for (size_t first = 0; first < state.size(); first += 2 * width) {
            for (int i = 0; i < width; i++) {
                const T* w = &weights[4 * first + i];
                T &hidden = state[first + i], &cell = state[first + width + i];
                cell = cell / (1.0 + exp(-(x[i] * w[0] + w[4 * width]))) +
                       tanh(hidden * w[3 * width] + w[7 * width]) / (1.0 + exp(-(hidden * w[width] + w[5 * width])));
                hidden = tanh(cell) / (1.0 + exp(-(x[i] * w[2 * width] + w[6 * width])));
                x[i] = hidden;
            }
        }
        T sum = 2.0;
        for (int i = 0; i < width; i++) {
            x[i] = x[i] * outer[width + i] + outer[2 * width + i];
            sum += exp(x[i]);
        }
        T logarithm = log(sum);
        for (int i = 0; i < width; i++) total += now[width + i] * (x[i] - logarithm);
    }
    return -total / double(sequence.size() - width);
}

constexpr double TABLEAU[7][7] = {
    {1. / 5},
    {3. / 40, 9. / 40},
    {44. / 45, -56. / 15, 32. / 9},
    {19372. / 6561, -25360. / 2187, 64448. / 6561, -212. / 729},
    {9017. / 3168, -355. / 33, 46732. / 5247, 49. / 176, -5103. / 18656},
    {35. / 384, 0, 500. / 1113, 125. / 192, -2187. / 6784, 11. / 84},
    {71. / 57600, 0, -71. / 16695, 71. / 1920, -17253. / 339200, 22. / 525, -1. / 40},
};

template <class T, size_t N, class Rate> T solve(Rate rate, array<T, N> y, double end) {
    T left = end, step = 0.01, sum, squares;
    array<T, N> next, rates[7];
    rate(y, rates[0]);
    auto mix = [&](int stage, size_t i) {
        sum = TABLEAU[stage][0] * rates[0][i];
        for (int j = 1; j <= stage; j++) sum += TABLEAU[stage][j] * rates[j][i];
    };
    while (left > 0.0) {
        if (left < step) step = left;
        for (int stage = 0; stage < 6; stage++) {
            for (size_t i = 0; i < N; i++) mix(stage, i), next[i] = y[i] + step * sum;
            rate(next, rates[stage + 1]);
        }
        squares = 0.0;
        for (size_t i = 0; i < N; i++) {
            mix(6, i);
            sum = step * sum / ((fabs(next[i]) + 1.0) * 1e-9);
            squares += sum * sum;
        }
        T error = sqrt(squares / double(N)), factor = pow(error, -0.2) * 0.9;
        if (error <= 1.0) left -= step, y = next, rates[0] = rates[6];
        if (factor < 0.2) step *= 0.2; else if (factor > 5.0) step *= 5.0; else step *= factor;
    }
    return y[0];
}

template <class T> T predators(const vector<T>& p) {
    auto rate = [&](auto& y, auto& out) {
        out[0] = p[0] * y[0] - p[1] * y[0] * y[1];
        out[1] = p[2] * y[0] * y[1] - p[3] * y[1];
    };
    return solve(rate, array<T, 2>{p[4], p[5]}, 50.0);
}

template <class T> T orbit(const vector<T>& p) {
    T moon = p[0], earth = 1.0 - p[0], a, b;
    auto rate = [&](auto& state, auto& out) {
        auto& [x, y, u, v] = state;
        a = earth / pow((x + moon) * (x + moon) + y * y, 1.5);
        b = moon / pow((x - earth) * (x - earth) + y * y, 1.5);
        out[0] = u, out[1] = v;
        out[2] = x + v * 2.0 - a * (x + moon) - b * (x - earth);
        out[3] = y - u * 2.0 - (a + b) * y;
    };
    return solve(rate, array<T, 4>{p[1], p[2], p[3], p[4]}, 15.0);
}

// The least CPU time of one call.
template <class Work> double best_time(Work work) {
    auto now = [] {
        timespec time;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return time.tv_sec + 1e-9 * time.tv_nsec;
    };
    double best = INFINITY;
    for (double start = now(), before; (before = now()) < start + 0.2;) {
        volatile double kept = work();
        best = std::min(best, now() - before);
    }
    return best;
}

template <class Function> void report(const char* name, Function function, const vector<double>& point) {
    adept::Stack stack;
    vector<adept::adouble> x(point.size());
    auto gradient = [&] {
        adept::set_values(x.data(), x.size(), point.data());
        stack.new_recording();
        adept::adouble y = function(x);
        y.set_gradient(1.0);
        stack.compute_adjoint();
        double sum = 0.0;
        for (auto& each : x) sum += std::abs(each.get_gradient());
        return sum;
    };
    double plain = best_time([&] { return function(point); });
    std::printf("Adept %s %g %g %.17g\n", name, plain, best_time(gradient), gradient());
}

vector<double> noise(int count, bool rounded = false) {
    vector<double> all;
    for (double i = 1; i <= count; i++) all.push_back(std::abs(std::sin(i * i)));
    if (rounded) for (double& each : all) each = std::round(each);
    return all;
}

int main() {
    auto state = noise(4 * 14), sequence = noise(1024 * 14, true);
    report("det", [](auto& x) { return det(x); }, noise(81));
    report("lstm", [&](auto& x) { return lstm(x, state, sequence, 14); }, noise(19 * 14));
    report("predators", [](auto& x) { return predators(x); }, {1.5, 1.0, 1.0, 3.0, 1.0, 1.0});
    report("orbit", [](auto& x) { return orbit(x); }, {0.012277471, 0.994, 0.0, 0.0, -2.001585106});
}
