//! What a checkpoint holds, and what loading one accepts.

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use wengert::prelude::*;

use crate::support::{Noisy, assert_panics};

/// A file as another library would write it.
pub fn foreign(tensors: &[(&str, Dtype, &[usize], &[u8])]) -> Checkpoint {
    let views =
        tensors.iter().map(|&(name, dtype, shape, data)| (name, TensorView::new(dtype, shape.into(), data).unwrap()));
    Checkpoint::from_bytes(&safetensors::serialize(views, Some([("format".into(), "pt".into())].into())).unwrap())
        .unwrap()
}

pub fn singles(numbers: &[f32]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}

/// The type, shape and bytes of a tensor, as another library reads them.
fn stored(params: &Params, name: &str) -> (Dtype, Vec<usize>, Vec<u8>) {
    let bytes = Checkpoint::new(params).to_bytes().unwrap();
    let tensor = SafeTensors::deserialize(&bytes).unwrap().tensor(name).unwrap();
    (tensor.dtype(), tensor.shape().into(), tensor.data().into())
}

#[test]
fn every_type_and_shape_comes_back_bit_for_bit() {
    fn in_type<T: Element>() {
        let edges = [0.1, -0.0, f64::NEG_INFINITY, f64::NAN, 6e-8, 1e-40, 5e-324, 65504.0];
        for shape in [&[][..], &[0, 3], &[2], &[4, 2]] {
            let mut numbers = edges.into_iter().map(|x| T::narrow(Complex64::new(x, -2.0 * x)));
            let (mut source, mut copy) = (Params::new(0), Params::new(0));
            let from = source.add("x", &ArrayD::from_shape_simple_fn(shape, || numbers.next().unwrap()));
            let to = copy.zeros::<T>("x", shape);
            Checkpoint::from_bytes(&Checkpoint::new(&source).to_bytes().unwrap()).unwrap().load(&mut copy).unwrap();
            assert_eq!(format!("{:?}", copy.get(to)), format!("{:?}", source.get(from)));
        }
    }
    in_type::<f16>();
    in_type::<bf16>();
    in_type::<f32>();
    in_type::<f64>();
    in_type::<Complex32>();
    in_type::<Complex64>();
}

#[test]
fn tensors_are_stored_in_row_major_order_with_pytorchs_types() {
    let mut params = Params::new(0);
    params.add("view", &array![[1.0_f32, 2.0, 3.0], [4.0, 5.0, 6.0]].t());
    params.add("narrow", &array![Complex32::new(1.0, 2.0)]);
    params.add("wide", &array![Complex64::new(1.0, 2.0)]);
    let count = params.add("norm.num_batches_tracked", &ndarray::arr0(5.0_f32));
    params.set_role(count, Role::Buffer);
    assert_eq!(stored(&params, "view"), (Dtype::F32, vec![3, 2], singles(&[1.0, 4.0, 2.0, 5.0, 3.0, 6.0])));
    assert_eq!(stored(&params, "narrow"), (Dtype::C64, vec![1], singles(&[1.0, 2.0])));
    assert_eq!(stored(&params, "wide"), (Dtype::F64, vec![1, 2], [1.0, 2.0].map(f64::to_le_bytes).concat()));
    assert_eq!(stored(&params, "norm.num_batches_tracked"), (Dtype::I64, vec![], 5_i64.to_le_bytes().into()));
}

#[test]
fn a_tied_weight_is_saved_under_both_names_and_stays_one_parameter() {
    let (source, _) = Noisy::<f32>::new(1);
    assert_eq!(stored(&source, "tied"), stored(&source, "mlp.0.weight"));
    let (mut params, model) = Noisy::<f32>::new(2);
    Checkpoint::new(&source).load(&mut params).unwrap();
    assert_eq!(stored(&params, "tied"), stored(&source, "tied"));
    Adam::new(0.1).step(&mut params, |tape| model.loss(tape.ones([1, 3]))).unwrap();
    assert_ne!(stored(&params, "tied"), stored(&source, "tied"));
    assert_eq!(params.find("tied"), Some(model.mlp.layers[0].weight));
}

#[test]
fn a_tied_weight_loads_from_either_name_but_not_from_two_values() {
    let mut params = Params::new(0);
    let w = params.zeros::<f32>("a", &[]);
    params.alias("b", w);
    let (one, two) = (singles(&[1.0]), singles(&[2.0]));
    foreign(&[("b", Dtype::F32, &[], &two)]).load(&mut params).unwrap();
    let error = foreign(&[("a", Dtype::F32, &[], &one), ("b", Dtype::F32, &[], &two)]).load(&mut params).unwrap_err();
    assert!(error.to_string().contains("ties it to \"a\""), "{error}");
    assert_eq!(params.get(w).item(), 2.0);
    assert_panics("already a parameter", || params.zeros::<f32>("b", &[]));
}

#[test]
fn loading_is_all_or_nothing_unless_partial_is_asked_for() {
    let mut params = Params::new(0);
    let [fits, turned, _] = ["fits", "turned", "absent"].map(|name| params.zeros::<f32>(name, &[1, 2]));
    let data = singles(&[1.0, 2.0]);
    let saved = foreign(&[
        ("fits", Dtype::F32, &[1, 2], &data),
        ("turned", Dtype::F32, &[2, 1], &data),
        ("extra", Dtype::F32, &[2], &data),
    ]);
    assert_eq!(
        saved.load(&mut params).unwrap_err().to_string(),
        "the checkpoint is of another model: missing \"absent\"; unexpected \"extra\"; \
         misshapen \"turned\" (F32 [2, 1] in the checkpoint, f32 [1, 2] in the model)"
    );
    assert_eq!(params.get(fits).sum(), 0.0);
    let left = saved.load_partial(&mut params);
    assert_eq!((left.missing, left.unexpected, left.misshapen.len()), (vec!["absent".into()], vec!["extra".into()], 1));
    assert_eq!((params.get(fits).sum(), params.get(turned).sum()), (3.0, 0.0));
}

#[test]
fn loading_converts_precision_but_drops_no_range_and_no_imaginary_part() {
    fn load<T: Element>(dtype: Dtype, data: &[u8]) -> Option<Complex64> {
        let mut params = Params::new(0);
        let x = params.zeros::<T>("x", &[]);
        foreign(&[("x", dtype, &[], data)]).load(&mut params).ok().map(|()| params.get(x).item().widen())
    }
    assert_eq!(load::<f64>(Dtype::BF16, &[0xc0, 0x3f]), Some(1.5.into()));
    assert_eq!(load::<f32>(Dtype::I64, &(-3_i64).to_le_bytes()), Some((-3.0).into()));
    assert_eq!(load::<Complex64>(Dtype::C64, &singles(&[1.0, 2.0])), Some(Complex64::new(1.0, 2.0)));
    assert_eq!(load::<f16>(Dtype::F32, &singles(&[1e5])), None);
    assert_eq!(load::<f32>(Dtype::C64, &singles(&[1.0, 2.0])), None);
    assert_eq!(load::<f32>(Dtype::F8_E4M3, &[1]), Some((1.0 / 512.0).into()));
}

#[test]
fn names_and_metadata_stay_text() {
    let text = "\"}, \\ \n\0 größe 🙂";
    let mut params = Params::new(0);
    params.zeros::<f32>(text, &[2]);
    let bytes = Checkpoint::new(&params).with_metadata(text, text).to_bytes().unwrap();
    let saved = Checkpoint::from_bytes(&bytes).unwrap();
    assert_eq!((saved.metadata(text), saved.metadata("other"), saved.steps()), (Some(text), None, None));
    assert_eq!(saved.shapes().collect::<Vec<_>>(), [(text, &[2][..])]);
    assert_eq!(foreign(&[]).metadata("format"), Some("pt"));
    assert!(matches!(saved.part("none"), Err(CheckpointError::NoSuchPart(_))));
    params.zeros::<f32>("__metadata__", &[]);
    assert_panics("reserved", || Checkpoint::new(&params));
}
