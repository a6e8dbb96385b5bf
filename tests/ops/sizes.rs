//! Shapes on both sides of every block, tile and tail in the kernels, on small integers that sum exactly.

use wengert::Isa;
use wengert::prelude::*;

fn integers(shape: &[usize], random: &mut Random) -> ArrayD<f32> {
    ArrayD::from_shape_simple_fn(shape, || random.below(9) as f32 - 4.0)
}

/// The same values, in one of four layouts.
fn stored<'t, T: Element>(tape: &'t Tape<'_>, values: &ArrayD<f32>, layout: usize) -> Var<'t, T> {
    let x = tape.copy(values).cast::<T>();
    match layout % 4 {
        0 => x,
        1 => x.t().contiguous().t(),
        2 => x.flip(..).contiguous().flip(..),
        _ => x.pad([[1, 300]]).narrow(-1, 1, x.len_of(-1)),
    }
}

fn assert_product<T: RealElement>([m, k, n]: [usize; 3], layouts: usize, random: &mut Random) {
    let [a, b, bias] = [&[m, k][..], &[k, n], &[n]].map(|shape| integers(shape, random));
    let want = ArrayD::from_shape_fn(vec![m, n], |at| (0..k).map(|p| a[[at[0], p]] * b[[p, at[1]]]).sum::<f32>());
    let tape = Tape::new();
    let (a, b) = (stored::<T>(&tape, &a, layouts), stored::<T>(&tape, &b, layouts / 4));
    assert_eq!(a.matmul(b).cast::<f32>().value(), want, "{m} by {k} by {n} in layouts {layouts}");
    let biased = a.linear(b.t(), stored::<T>(&tape, &bias, 0));
    assert_eq!(biased.cast::<f32>().value(), want + bias, "{m} by {k} by {n} in layouts {layouts}, with a bias");
}

#[test]
fn matrix_products() {
    const SIZES: [usize; 16] = [1, 2, 3, 5, 8, 13, 16, 17, 31, 33, 48, 49, 64, 70, 129, 257];
    for isa in Isa::available() {
        let mut random = Random::new(0);
        let small = (0..512).map(|i| [i % 8 + 1, i / 8 % 8 + 1, i / 64 + 1]);
        let mixed: Vec<_> = (0..150).map(|_| [(); 3].map(|()| SIZES[random.below(16)])).collect();
        for (i, shape) in small
            .chain(mixed)
            .chain([[1100, 9, 70], [7, 1100, 70], [9, 7, 1100], [600, 530, 1], [512, 170, 515]])
            .enumerate()
        {
            for layouts in
                if i < 512 { vec![0, 1, 4, 5] } else { vec![if shape[0] == 512 { 1 } else { random.below(16) }] }
            {
                isa.run(|| {
                    if i % 3 == 0 {
                        assert_product::<f64>(shape, layouts, &mut random)
                    } else {
                        assert_product::<f32>(shape, layouts, &mut random)
                    }
                });
            }
        }
    }
}

#[test]
fn broadcasts_and_reductions() {
    const SIZES: [usize; 12] = [1, 2, 3, 7, 16, 63, 64, 65, 500, 512, 1030, 5000];
    let mut random = Random::new(1);
    for round in 0..240 {
        let mut shape = [(); 3].map(|()| SIZES[random.below(12)]);
        while shape.iter().product::<usize>() > 150_000 {
            shape[random.below(3)] = SIZES[random.below(4)];
        }
        let axes: Vec<_> = (0..3).filter(|_| random.below(2) == 0).collect();
        let narrow = [0, 1, 2].map(|axis| if axes.contains(&(axis as isize)) { 1 } else { shape[axis] });
        let (a, b) = (integers(&shape, &mut random), integers(&narrow, &mut random));
        let fold = |start: f32, join: fn(f32, f32) -> f32| {
            axes.iter()
                .map(|&axis| Axis(axis as usize))
                .fold(a.clone(), |a, axis| a.fold_axis(axis, start, |&x, &y| join(x, y)).insert_axis(axis))
        };
        Isa::available()[round % Isa::available().len()].run(|| {
            let tape = Tape::new();
            let (x, y) =
                (stored::<f32>(&tape, &a, random.below(4)), stored::<f32>(&tape, &b, random.below(4)).to_var());
            let what = format!("{shape:?} and {narrow:?}");
            assert_eq!((x * y).value(), &a * &b, "{what}");
            assert_eq!((y.cast::<f16>() - x.cast::<f16>()).cast::<f32>().value(), &b - &a, "{what}");
            assert_eq!(y.hypot(0.0).value(), b.mapv(f32::abs), "{what}");
            assert_eq!((x * y).sum().backward().wrt(y), fold(0.0, |x, y| x + y), "{what}");
            assert_eq!(x.min_over(Keep(&axes[..])).value(), fold(9.0, f32::min), "{what}");
        });
    }
}
