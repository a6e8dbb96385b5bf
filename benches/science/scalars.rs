//! The problems that are written in scalar code. `tapes` runs the same file on other crates' scalars.

use super::Float;

fn of<T: Float>(number: f64) -> T {
    T::from(number).unwrap()
}

/// The determinant of a row-major matrix, by expansion by minors.
pub fn det<T: Float>(a: &[T]) -> T {
    /// `next` links the columns that are left, starting from its last element.
    fn minor<T: Float>(rows: &[T], next: &mut [usize]) -> T {
        let n = next.len() - 1;
        let (row, below) = rows.split_at(n);
        if below.is_empty() {
            return row[next[n]];
        }
        let (mut sum, mut before, mut column, mut is_even) = (of::<T>(0.0), n, next[n], true);
        while column < n {
            next[before] = next[column];
            let term = row[column] * minor(below, next);
            next[before] = column;
            sum = if is_even { sum + term } else { sum - term };
            (before, column, is_even) = (column, next[column], !is_even);
        }
        sum
    }
    minor(a, &mut (1..=a.len().isqrt()).chain([0]).collect::<Vec<_>>())
}

/// The loss of an LSTM with diagonal weights that predicts each row of `sequence` from those before. `weights` has eight
/// rows for each layer and three more, and `state` two for each layer.
pub fn lstm<T: Float>(weights: &[T], state: &[f64], sequence: &[f64], width: usize) -> T {
    let sigmoid = |x: T| of::<T>(1.0) / (of::<T>(1.0) + (-x).exp());
    let (layers, outer) = weights.split_at(4 * state.len());
    let (mut state, mut x): (Vec<T>, _) = (state.iter().map(|&x| of(x)).collect(), vec![of::<T>(0.0); width]);
    let mut total = of::<T>(0.0);
    for (now, next) in sequence.chunks(width).zip(sequence.chunks(width).skip(1)) {
        for i in 0..width {
            x[i] = of::<T>(now[i]) * outer[i];
        }
        for (layer, state) in layers.chunks(8 * width).zip(state.chunks_mut(2 * width)) {
            let (hidden, cell) = state.split_at_mut(width);
            for i in 0..width {
                let gate = |k: usize, input: T| input * layer[k * width + i] + layer[(4 + k) * width + i];
                cell[i] = cell[i] * sigmoid(gate(0, x[i])) + sigmoid(gate(1, hidden[i])) * gate(3, hidden[i]).tanh();
                hidden[i] = sigmoid(gate(2, x[i])) * cell[i].tanh();
                x[i] = hidden[i];
            }
        }
        let mut sum = of::<T>(2.0);
        for i in 0..width {
            x[i] = x[i] * outer[width + i] + outer[2 * width + i];
            sum = sum + x[i].exp();
        }
        let logarithm = sum.ln();
        for i in 0..width {
            total = total + of::<T>(next[i]) * (x[i] - logarithm);
        }
    }
    -total / of((sequence.len() - width) as f64)
}

/// The tableau of Dormand and Prince: the weights of each stage, and last those of the error.
const TABLEAU: [&[f64]; 7] = [
    &[1.0 / 5.0],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
    &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
    &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
    &[71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0],
];

/// Solves `y' = rate(y)` up to the time `end`, in steps that keep the error under 1e-9.
fn solve<T: Float, const N: usize>(rate: impl Fn([T; N]) -> [T; N], mut y: [T; N], end: f64) -> [T; N] {
    let (mut left, mut step, mut rates) = (of::<T>(end), of::<T>(0.01), [rate(y); 7]);
    let mixed = |weights: &[f64], rates: &[[T; N]], i: usize| {
        weights.iter().zip(rates).fold(of::<T>(0.0), |sum, (&weight, rate)| sum + of::<T>(weight) * rate[i])
    };
    while left > of(0.0) {
        step = step.min(left);
        let (mut next, mut squares) = (y, of::<T>(0.0));
        for stage in 0..6 {
            for i in 0..N {
                next[i] = y[i] + step * mixed(TABLEAU[stage], &rates, i);
            }
            rates[stage + 1] = rate(next);
        }
        for (i, size) in next.iter().enumerate() {
            let error = step * mixed(TABLEAU[6], &rates, i) / ((size.abs() + of(1.0)) * of(1e-9));
            squares = squares + error * error;
        }
        let error = (squares / of(N as f64)).sqrt();
        if error <= of(1.0) {
            (left, y, rates[0]) = (left - step, next, rates[6]);
        }
        step = step * (error.powf(of(-0.2)) * of(0.9)).max(of(0.2)).min(of(5.0));
    }
    y
}

/// The prey after about fifteen cycles of the Lotka-Volterra equations, from four rates and the two populations.
pub fn predators<T: Float>(p: &[T]) -> T {
    solve(|[x, y]: [T; 2]| [p[0] * x - p[1] * x * y, p[2] * x * y - p[3] * y], [p[4], p[5]], 50.0)[0]
}

/// A coordinate of a light body that two heavy ones attract, from their ratio of masses and its position and velocity.
pub fn orbit<T: Float>(p: &[T]) -> T {
    let (moon, earth) = (p[0], of::<T>(1.0) - p[0]);
    let rate = |[x, y, u, v]: [T; 4]| {
        let pull = |mass: T, across: T| mass / (across * across + y * y).powf(of(1.5));
        let (a, b) = (pull(earth, x + moon), pull(moon, x - earth));
        [u, v, x + v * of(2.0) - a * (x + moon) - b * (x - earth), y - u * of(2.0) - (a + b) * y]
    };
    solve(rate, [p[1], p[2], p[3], p[4]], 15.0)[0]
}

/// A function that can be called on any scalars.
pub enum Problem {
    Det,
    Lstm { state: Vec<f64>, sequence: Vec<f64> },
    Predators,
    Orbit,
}

impl Problem {
    /// Those on which the scalar tapes are compared, with their names and points.
    pub fn all() -> [(&'static str, Self, Vec<f64>); 4] {
        let noise = |len: u32| (1..=len).map(|i| ((i * i) as f64).sin().abs());
        let (state, sequence) = (noise(4 * 14).collect(), noise(1024 * 14).map(f64::round).collect());
        [
            ("det", Self::Det, noise(81).collect()),
            ("lstm", Self::Lstm { state, sequence }, noise(19 * 14).collect()),
            ("predators", Self::Predators, vec![1.5, 1.0, 1.0, 3.0, 1.0, 1.0]),
            ("orbit", Self::Orbit, vec![0.012277471, 0.994, 0.0, 0.0, -2.001585106]),
        ]
    }

    pub fn at<T: Float>(&self, x: &[T]) -> T {
        match self {
            Self::Det => det(x),
            Self::Lstm { state, sequence } => lstm(x, state, sequence, 14),
            Self::Predators => predators(x),
            Self::Orbit => orbit(x),
        }
    }
}
