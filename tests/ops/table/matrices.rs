//! Linear algebra. Each input is shrunk and added to a fixed matrix, so that any in the domain is a regular point.

use wengert::ndarray::{Dimension, Ix2, IxDyn, concatenate, indices};
use wengert::prelude::*;

use super::{Tensor, Values};

type Matrix = Array2<Complex64>;
type Centre = fn(usize, usize, usize) -> f64;

/// Its rows must be rotated to bring the pivots to the diagonal. No singular values lie close.
const ROTATED: Centre = |i, j, m| if i == (j + 1) % m && j < m { 1.0 + j as f64 * 2.0 / m as f64 } else { 0.0 };
const DIAGONAL: Centre = |i, j, m| if i == j { 1.0 + j as f64 * 3.0 / m as f64 } else { 0.0 };

fn centre(shape: &[usize], centre: Centre) -> (Array2<f32>, f64) {
    let &[.., m, n] = shape else { panic!("a matrix has two axes") };
    (Array2::from_shape_fn([m, n], |(i, j)| centre(i, j, m) as f32), 0.125 / m.max(n).max(1) as f64)
}

/// The input of the op, in the type that it computes in.
fn near(x: Tensor<'_>, around: Centre) -> Tensor<'_> {
    let ((matrix, scale), dtype) = (centre(x.shape(), around), x.dtype().compute());
    x.cast_to(dtype) * scale + x.tape().copy(matrix).cast_to(dtype)
}

/// The input of the reference.
fn around(x: &Values, around: Centre) -> Values {
    let (matrix, scale) = centre(x.shape(), around);
    x * Complex::from(scale) + matrix.mapv(|x| Complex::from(f64::from(x)))
}

/// All the results for each matrix of `x` in one row, in the precision of `x`.
fn joined<'t>(x: Tensor<'t>, parts: &[Tensor<'t>]) -> Tensor<'t> {
    let batch = &x.shape()[..x.ndim() - 2];
    let row = |y: &Tensor<'t>| y.reshape([batch, &[y.shape()[batch.len()..].iter().product()]].concat());
    like(x, concat(&parts.iter().map(row).collect::<Vec<_>>(), -1))
}

fn like<'t>(x: Tensor<'t>, y: Tensor<'t>) -> Tensor<'t> {
    if x.dtype().is_half() && !y.dtype().is_complex() { y.cast_to(x.dtype()) } else { y }
}

/// A function of the matrices of some tensors whose leading axes broadcast.
fn each<const N: usize>(x: [&Values; N], f: impl Fn([Matrix; N]) -> Values) -> Values {
    let split = |x: &Values| (x.shape()[..x.ndim() - 2].to_vec(), x.shape()[x.ndim() - 2..].to_vec());
    let batch = x.iter().fold(ArrayD::<u8>::zeros(vec![]), |all, x| &all + &ArrayD::<u8>::zeros(split(x).0)).raw_dim();
    let matrix = |x: &Values, at: &IxDyn| {
        let whole = x.broadcast([batch.slice(), &split(x).1].concat()).unwrap();
        at.slice()
            .iter()
            .fold(whole, |x, &i| x.index_axis_move(Axis(0), i))
            .into_dimensionality::<Ix2>()
            .unwrap()
            .to_owned()
    };
    let results: Vec<_> = indices(batch.clone()).into_iter().map(|at| f(x.map(|x| matrix(x, &at)))).collect();
    let any = || f(x.map(|x| Matrix::from_shape_fn([split(x).1[0], split(x).1[1]], |(i, j)| f64::from(i == j).into())));
    let shape = results.first().cloned().unwrap_or_else(any).raw_dim();
    Values::from_shape_vec([batch.slice(), shape.slice()].concat(), results.into_iter().flatten().collect()).unwrap()
}

fn row(parts: &[&Matrix]) -> Values {
    parts.iter().copied().flatten().copied().collect::<Array1<_>>().into_dyn()
}

fn adjoint(a: &Matrix) -> Matrix {
    a.t().mapv(|z| z.conj())
}

fn times(a: &Matrix, b: &Matrix) -> Matrix {
    Matrix::from_shape_fn([a.nrows(), b.ncols()], |(i, j)| (0..a.ncols()).map(|k| a[[i, k]] * b[[k, j]]).sum())
}

fn hermitian(a: &Matrix) -> Matrix {
    (a + &adjoint(a)) / Complex::from(2.0)
}

fn kept(a: &Matrix, keep: impl Fn(usize, usize) -> bool) -> Matrix {
    Matrix::from_shape_fn(a.dim(), |(i, j)| if keep(i, j) { a[[i, j]] } else { Complex::ZERO })
}

/// `P`, `L`, `U` and the sign of `P`.
fn eliminated(a: &Matrix) -> ([Matrix; 3], f64) {
    let ((m, n), mut rest, mut sign) = (a.dim(), a.clone(), 1.0);
    let (mut order, mut l, mut u) = (Vec::from_iter(0..m), Matrix::zeros([m, m.min(n)]), Matrix::zeros([m.min(n), n]));
    for j in 0..m.min(n) {
        let best = (j..m).max_by(|&i, &k| rest[[order[i], j]].norm().total_cmp(&rest[[order[k], j]].norm())).unwrap();
        sign *= if best == j { 1.0 } else { -1.0 };
        order.swap(j, best);
        u.row_mut(j).assign(&rest.row(order[j]));
        l.column_mut(j).assign(&(&rest.column(j) / u[[j, j]]));
        rest -= &times(&l.slice(s![.., j..=j]).to_owned(), &u.slice(s![j..=j, ..]).to_owned());
    }
    let p = Matrix::from_shape_fn([m, m], |(i, j)| f64::from(order[j] == i).into());
    let l = times(&adjoint(&p), &l);
    ([p, l, u], sign)
}

fn determinant(a: &Matrix) -> Complex64 {
    let ([_, _, u], sign) = eliminated(a);
    u.diag().iter().product::<Complex64>() * sign
}

/// By Gauss and Jordan.
fn solution(a: &Matrix, b: &Matrix) -> Matrix {
    let (n, mut both) = (a.nrows(), concatenate![Axis(1), *a, *b]);
    for j in 0..n {
        let best = (j..n).max_by(|&i, &k| both[[i, j]].norm().total_cmp(&both[[k, j]].norm())).unwrap();
        (0..both.ncols()).for_each(|k| both.swap([j, k], [best, k]));
        let pivot = &both.row(j) / both[[j, j]];
        both =
            Matrix::from_shape_fn(
                both.dim(),
                |(i, k)| if i == j { pivot[k] } else { both[[i, k]] - both[[i, j]] * pivot[k] },
            );
    }
    both.slice(s![.., n..]).to_owned()
}

/// The `L D U` of a Hermitian matrix has `U = Lᴴ`.
fn root(a: &Matrix) -> Matrix {
    let ([_, l, u], _) = eliminated(&hermitian(a));
    l * u.diag().mapv(Complex::sqrt)
}

/// By Gram and Schmidt.
fn orthogonalised(a: &Matrix) -> [Matrix; 2] {
    let mut q = a.slice(s![.., ..a.nrows().min(a.ncols())]).to_owned();
    for j in 0..q.ncols() {
        let (before, column) = (q.slice(s![.., ..j]).to_owned(), q.slice(s![.., j..=j]).to_owned());
        let rest = &column - &times(&before, &times(&adjoint(&before), &column));
        q.slice_mut(s![.., j..=j]).assign(&(&rest / times(&adjoint(&rest), &rest)[[0, 0]].sqrt()));
    }
    let r = times(&adjoint(&q), a);
    [q, r]
}

/// What turns each column so that its largest element is positive.
fn phases(vectors: &Matrix) -> Array1<Complex64> {
    let largest =
        |column: ArrayView1<'_, Complex64>| *column.iter().max_by(|a, b| a.norm().total_cmp(&b.norm())).unwrap();
    vectors.columns().into_iter().map(largest).map(|z| z.conj() / z.norm()).collect()
}

/// The values in ascending order as a row, and the vectors, by Jacobi's rotations.
fn eigen(a: &Matrix) -> [Matrix; 2] {
    let (n, mut a, mut v) = (a.nrows(), hermitian(a), Matrix::eye(a.nrows()));
    for (p, q) in (0..8).flat_map(|_| indices([n, n])).filter(|(p, q)| p < q) {
        let angle = (2.0 * a[[p, q]].norm() / (a[[q, q]] - a[[p, p]]).re).atan() / 2.0;
        let (mut turn, sine) = (Matrix::eye(n), Complex::from_polar(angle.sin(), a[[p, q]].arg()));
        [turn[[p, p]], turn[[p, q]], turn[[q, p]], turn[[q, q]]] =
            [angle.cos().into(), sine, -sine.conj(), angle.cos().into()];
        (a, v) = (times(&adjoint(&turn), &times(&a, &turn)), times(&v, &turn));
    }
    let mut order = Vec::from_iter(0..n);
    order.sort_by(|&i, &j| a[[i, i]].re.total_cmp(&a[[j, j]].re));
    let v = v.select(Axis(1), &order);
    [Matrix::from_shape_fn([1, n], |(_, j)| a[[order[j], order[j]]].re.into()), &v * &phases(&v)]
}

/// `U`, the values as a row, and `Vᴴ`, from the eigenvectors of `Aᴴ A`.
fn singular(a: &Matrix) -> [Matrix; 3] {
    if a.nrows() < a.ncols() {
        let [u, s, vh] = singular(&adjoint(a));
        return [adjoint(&vh), s, adjoint(&u)];
    }
    let [squares, v] = eigen(&times(&adjoint(a), a)).map(|x| x.slice(s![.., ..;-1]).to_owned());
    let s = squares.mapv(Complex::sqrt);
    let u = times(a, &v) / &s;
    [&u * &phases(&u), s, adjoint(&(v * phases(&u)))]
}

/// By the normal equations.
fn pseudo_inverse(a: &Matrix) -> Matrix {
    if a.nrows() < a.ncols() {
        adjoint(&pseudo_inverse(&adjoint(a)))
    } else {
        solution(&times(&adjoint(a), a), &adjoint(a))
    }
}

fn series(a: &Matrix) -> Matrix {
    let identity = Matrix::eye(a.nrows());
    (1..50).rev().fold(identity.clone(), |rest, k| &identity + times(a, &rest) / Complex::from(f64::from(k)))
}

fn column(b: &Values) -> Values {
    b.clone().insert_axis(Axis(1))
}

fn solves(a: &Values, b: &Values, matrix: impl Fn(Matrix) -> Matrix) -> Values {
    each([a, b], |[a, b]| solution(&matrix(a), &b).into_dyn())
}

/// The last is large enough for the blocked kernels.
const SQUARES: &[&[&[usize]]] = &[&[&[2, 3, 3]], &[&[1, 1]], &[&[0, 0]], &[&[0, 2, 2]], &[&[13, 13]]];
const SMALL_SQUARES: &[&[&[usize]]] = &[&[&[2, 3, 3]], &[&[1, 1]], &[&[0, 0]], &[&[0, 2, 2]]];
const OBLONGS: &[&[&[usize]]] = &[&[&[3, 3]], &[&[2, 4, 2]], &[&[2, 3]], &[&[2, 0]]];
const SYSTEMS: &[&[&[usize]]] =
    &[&[&[3, 3], &[3, 2]], &[&[2, 1, 2, 2], &[3, 2, 1]], &[&[2, 2], &[2, 0]], &[&[13, 13], &[13, 2]]];
const ONE_SYSTEM: &[&[&[usize]]] = &[&[&[2, 3, 3], &[3, 2]]];

op_cases! {
    solve: |a, b| like(b, near(a, ROTATED).solve(b)), |a, b| solves(&around(a, ROTATED), b, |a| a), .shapes(SYSTEMS).complex();
    solve_vector: |a, b| like(b, near(a, ROTATED).solve_with_status(b).0),
        |a, b| solves(&around(a, ROTATED), &column(b), |a| a).remove_axis(Axis(a.ndim() - 1)),
        .shapes(&[&[&[2, 3, 3], &[3]]]).bench(&[&[256, 256], &[256]]).complex();
    solve_lower: |a, b| like(b, near(a, DIAGONAL).solve_triangular(b, Triangle::Lower)),
        |a, b| solves(&around(a, DIAGONAL), b, |a| kept(&a, |i, j| i >= j)), .shapes(SYSTEMS).complex();
    solve_transposed: |a, b| like(b, near(a, DIAGONAL).transpose(-1, -2).solve_triangular(b, Triangle::Upper)),
        |a, b| solves(&around(a, DIAGONAL), b, |a| kept(&a, |i, j| i >= j).reversed_axes()), .shapes(ONE_SYSTEM).complex();
    solve_unit: |a, b| like(b, near(a, ROTATED).solve_triangular(near(a, ROTATED).solve_triangular(b, Triangle::UnitLower), Triangle::UnitUpper)),
        |a, b| solves(&around(a, ROTATED), b, |a| times(&(kept(&a, |i, j| i > j) + Matrix::eye(3)), &(kept(&a, |i, j| i < j) + Matrix::eye(3)))),
        .shapes(ONE_SYSTEM).complex();
    cholesky: |a| like(a, near(a, DIAGONAL).cholesky()), |a| each([&around(a, DIAGONAL)], |[a]| root(&a).into_dyn()), .shapes(SQUARES).complex();
    cholesky_solve: |a, b| like(b, near(a, DIAGONAL).cholesky_with_status().0.cholesky_solve(b)),
        |a, b| solves(&around(a, DIAGONAL), b, |a| hermitian(&a)), .shapes(ONE_SYSTEM).complex();
    inv: |a| like(a, near(a, ROTATED).inv() + near(a, ROTATED).inv_with_status().0),
        |a| each([&around(a, ROTATED)], |[a]| solution(&a, &(Matrix::eye(a.nrows()) * Complex::from(2.0))).into_dyn()), .shapes(SMALL_SQUARES).complex();
    det: |a| like(a, near(a, ROTATED).det()), |a| each([&around(a, ROTATED)], |[a]| ndarray::arr0(determinant(&a)).into_dyn()),
        .shapes(SMALL_SQUARES).also(&[5, 5]).bench(&[&[64, 64]]).complex();
    slogdet: |a| joined(a, &<[_; 2]>::from(near(a, ROTATED).slogdet())),
        |a| each([&around(a, ROTATED)], |[a]| array![determinant(&a) / determinant(&a).norm(), determinant(&a).norm().ln().into()].into_dyn()),
        .shapes(SQUARES).complex();
    lu: |a| joined(a, &<[_; 3]>::from(near(a, ROTATED).lu())), |a| each([&around(a, ROTATED)], |[a]| row(&eliminated(&a).0.each_ref())),
        .shapes(OBLONGS).complex();
    qr: |a| joined(a, &<[_; 2]>::from(near(a, ROTATED).qr())), |a| each([&around(a, ROTATED)], |[a]| row(&orthogonalised(&a).each_ref())),
        .shapes(OBLONGS).complex();
    eigh: |a| joined(a, &<[_; 2]>::from(near(a, DIAGONAL).eigh())), |a| each([&around(a, DIAGONAL)], |[a]| row(&eigen(&a).each_ref())),
        .shapes(SMALL_SQUARES).complex();
    eigvalsh: |a| like(a, near(a, DIAGONAL).eigvalsh()), |a| each([&around(a, DIAGONAL)], |[a]| row(&[&eigen(&a)[0]])), .shapes(SMALL_SQUARES).complex();
    svd: |a| joined(a, &<[_; 3]>::from(near(a, ROTATED).svd())), |a| each([&around(a, ROTATED)], |[a]| row(&singular(&a).each_ref())),
        .shapes(OBLONGS).complex();
    svdvals: |a| like(a, near(a, ROTATED).svdvals()), |a| each([&around(a, ROTATED)], |[a]| row(&[&singular(&a)[1]])), .shapes(OBLONGS).complex();
    pinv: |a| like(a, near(a, ROTATED).pinv()), |a| each([&around(a, ROTATED)], |[a]| pseudo_inverse(&a).into_dyn()), .shapes(OBLONGS).complex();
    lstsq: |a, b| like(b, near(a, ROTATED).lstsq(b)), |a, b| each([&around(a, ROTATED), b], |[a, b]| times(&pseudo_inverse(&a), &b).into_dyn()),
        .shapes(&[&[&[2, 4, 2], &[4, 3]], &[&[2, 3], &[2, 2, 1]]]).complex();
    expm: |a| a.expm(), |a| each([a], |[a]| series(&a).into_dyn()), .shapes(SMALL_SQUARES).domain(-1.0..1.0).complex();
}
