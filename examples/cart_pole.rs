//! Learns to balance a pole on a cart by REINFORCE: `cargo run --release --example cart_pole`.
//!
//! The policy acts on one observation at a time, each on a small tape of its own. After every episode, one step makes
//! the pushes that were followed by a long survival more likely.

use clap::Parser;
use wengert::prelude::*;

/// An episode ends after this many pushes, if the pole has not fallen.
const LIMIT: usize = 500;
/// The task counts as solved when the last `WINDOW` episodes last this long on average.
const GOAL: f64 = 475.0;
const WINDOW: usize = 100;
const DISCOUNT: f32 = 0.99;

/// Learns to balance a pole on a cart.
#[derive(Parser)]
struct Options {
    /// Decides the initial weights, the starting states and the choice of pushes.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Give up after this many episodes.
    #[arg(long, default_value_t = 3000)]
    episodes: usize,
}

/// The cart's position and speed, then the pole's angle and its rate of turn.
type State = [f32; 4];

/// The state 20 ms after a push to the left (0) or right (1), by the equations of Barto, Sutton and Anderson (1983).
fn advance([position, speed, angle, turn]: State, push: usize) -> State {
    let (gravity, mass, pole_mass, half_length, tick) = (9.8, 1.1, 0.1, 0.5, 0.02);
    let (sin, cos) = angle.sin_cos();
    let thrust = ([-10.0, 10.0][push] + pole_mass * half_length * turn * turn * sin) / mass;
    let tipping = (gravity * sin - cos * thrust) / (half_length * (4.0 / 3.0 - pole_mass * cos * cos / mass));
    let acceleration = thrust - pole_mass * half_length * tipping * cos / mass;
    [position + tick * speed, speed + tick * acceleration, angle + tick * turn, turn + tick * tipping]
}

/// Plays one episode, and returns each state with the push that was chosen in it.
fn play(policy: &Mlp, params: &Params, random: &mut Random) -> (Vec<State>, Vec<usize>) {
    let mut state: State = std::array::from_fn(|_| 0.1 * random.uniform() as f32 - 0.05);
    let (mut states, mut pushes) = (Vec::new(), Vec::new());
    while states.len() < LIMIT && state[0].abs() < 2.4 && state[2].abs() < 12_f32.to_radians() {
        let tape = Tape::with_params(params);
        let chances = policy.forward(tape.constant(state)).softmax(-1).value();
        let push = usize::from(random.uniform() < chances[1].into());
        states.push(state);
        pushes.push(push);
        state = advance(state, push);
    }
    (states, pushes)
}

/// How much better than the episode's average the discounted time left was, after each of its pushes.
fn advantages(pushes: usize) -> Array1<f32> {
    let returns = Array1::from_shape_fn(pushes, |push| 1.0 - DISCOUNT.powi((pushes - push) as i32));
    (&returns - returns.sum() / pushes as f32) / (returns.std(0.0) + 1e-6)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let options = Options::parse();
    let (mut params, mut random) = (Params::new(options.seed), Random::new(options.seed));
    let policy = Mlp::new(&mut params, "policy", &[4, 64, 2], Tanh);
    let mut adam = Adam::new(3e-3);
    let mut lengths = Vec::new();

    for episode in 1..=options.episodes {
        let (states, pushes) = play(&policy, &params, &mut random);
        lengths.push(pushes.len());
        // An episode that ran out of time has no mistake to learn from.
        if pushes.len() < LIMIT {
            adam.step(&mut params, |tape| {
                let surprise = policy.forward(tape.constant(Array2::from(states))).cross_entropy_each(&pushes);
                (surprise * tape.constant(advantages(pushes.len()))).mean()
            })?;
        }
        let average = lengths.iter().rev().take(WINDOW).sum::<usize>() as f64 / WINDOW as f64;
        if average >= GOAL {
            println!("solved after {episode} episodes: the last {WINDOW} lasted {average:.0} of {LIMIT} pushes");
            return Ok(());
        }
        if episode % WINDOW == 0 {
            println!("episode {episode:4}: the last {WINDOW} lasted {average:.0} pushes on average");
        }
    }
    Err(format!("not solved after {} episodes", options.episodes).into())
}
