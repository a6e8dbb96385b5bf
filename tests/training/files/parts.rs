//! Reading, renaming, saving and loading part of a checkpoint.

use safetensors::Dtype;
use wengert::DType;
use wengert::prelude::*;

use super::checkpoints::{foreign, singles};
use super::damage::with_header;
use crate::support::{Noisy, state};

fn names(checkpoint: &Checkpoint) -> Vec<&str> {
    checkpoint.shapes().map(|(name, _)| name).collect()
}

#[test]
fn a_tensor_is_read_by_name_in_any_type_that_holds_it() {
    let saved = foreign(&[
        ("w", Dtype::F32, &[2, 2], &singles(&[1.0, 2.0, 3.0, 1e5])),
        ("ids", Dtype::I64, &[1], &(-7_i64).to_le_bytes()),
        ("z", Dtype::C64, &[], &singles(&[1.0, 2.0])),
    ]);
    assert_eq!(saved.tensor::<f64>("w").unwrap(), array![[1.0, 2.0], [3.0, 1e5]].into_dyn());
    assert_eq!(saved.tensor::<bf16>("ids").unwrap(), array![bf16::from_f32(-7.0)].into_dyn());
    assert_eq!(
        saved.tensor::<Complex32>("w").unwrap(),
        array![Complex32::new(1.0, 2.0), Complex32::new(3.0, 1e5)].into_dyn()
    );
    assert_eq!(saved.tensor::<Complex64>("z").unwrap().item(), Complex64::new(1.0, 2.0));
    assert!(saved.tensor::<f16>("w").unwrap_err().to_string().contains("1e5 is too large for f16"));
    assert!(saved.tensor::<f32>("z").is_err() && saved.tensor::<Complex32>("ids").is_err());
    assert!(matches!(saved.tensor::<f32>("W"), Err(CheckpointError::NoSuchTensor(name)) if name == "W"));
    let vast = with_header(r#"{"x":{"dtype":"F32","shape":[0,4000000000,4000000000],"data_offsets":[0,0]}}"#);
    assert!(Checkpoint::from_bytes(&vast).is_ok_and(|saved| saved.tensor::<f32>("x").is_err()));
}

#[test]
fn a_renamed_run_resumes_with_its_moments() {
    let build = |name| {
        let mut params = Params::new(0);
        (Linear::<f64>::new(&mut params, name, 2, 1), params, Adam::new(0.1))
    };
    let step = |(layer, params, adam): &mut (Linear<f64>, Params, Adam), sign: f64| {
        adam.step(params, |tape| layer.forward(tape.full([2], sign)).sum()).unwrap();
    };
    let [mut wrapped, mut unbroken, mut bare] = ["module.net", "net", "net"].map(build);
    step(&mut wrapped, 1.0);
    let saved = Checkpoint::with_optimizer(&wrapped.1, &wrapped.2);
    let renamed = saved.clone().rename(|name| name.replace("module.", "")).unwrap();
    renamed.resume(&mut bare.1, &mut bare.2).unwrap();
    step(&mut bare, -1.0);
    [1.0, -1.0].into_iter().for_each(|sign| step(&mut unbroken, sign));
    assert!(state(&bare.1, &bare.2) == state(&unbroken.1, &unbroken.2));

    for taken in ["one", "__metadata__", "__wengert__.seed"] {
        let outcome = saved.clone().rename(|_| taken.into());
        assert!(matches!(outcome, Err(CheckpointError::NameTaken(name)) if name == taken));
    }
}

#[test]
fn what_is_left_out_is_ignored_on_both_sides_and_the_rest_is_strict() {
    let one = singles(&[1.0]);
    let saved = foreign(&["body", "head", "extra"].map(|name| (name, Dtype::F32, &[1][..], &one[..])));
    let mut params = Params::new(0);
    let (body, head) = (params.zeros::<f32>("body", &[1]), params.add("head", &array![5.0_f32, 6.0]));
    params.zeros::<f32>("adapter", &[1]);
    let without = |names: &'static [&str]| saved.clone().only(|name| !names.contains(&name));
    for (ignored, complaint) in [
        (&["head", "extra"], "missing \"adapter\""),
        (&["head", "adapter"], "unexpected \"extra\""),
        (&["extra", "adapter"], "misshapen \"head\""),
    ] {
        assert!(without(ignored).load(&mut params).unwrap_err().to_string().contains(complaint));
        assert_eq!(params.get(body).item(), 0.0);
    }
    without(&["head", "extra"]).only(|name| name != "adapter").load(&mut params).unwrap();
    assert_eq!((params.get(body).item(), params.get(head).sum()), (1.0, 11.0));
}

#[test]
fn a_test_of_the_old_names_excuses_none_of_the_new() {
    let saved = foreign(&[("bert.a", Dtype::F32, &[], &singles(&[1.0]))]).only(|name| name.starts_with("bert."));
    let mut params = Params::new(0);
    ["a", "b"].into_iter().for_each(|name| _ = params.zeros::<f32>(name, &[]));
    assert_eq!(saved.rename(|name| name[5..].into()).unwrap().load_partial(&mut params).missing, ["b"]);
}

#[test]
fn an_adapter_resumes_alone_with_the_same_bits() {
    let is_adapter = |name: &str| name.starts_with("mlp.1.");
    let run = |stops: bool| {
        let build = || {
            let (mut params, model) = Noisy::<f16>::new(3);
            params.freeze(params.matching(|name, _| !is_adapter(name)));
            (params, model, AdamW::new(0.01))
        };
        let (mut params, mut model, mut adamw) = build();
        for _ in 0..4 {
            adamw.step(&mut params, |tape| model.loss(tape.ones([2, 3]))).unwrap();
            let saved = Checkpoint::subset(&params, Some(&adamw), is_adapter);
            assert_eq!(saved, Checkpoint::with_optimizer(&params, &adamw).only(is_adapter));
            let saved = Checkpoint::from_bytes(&saved.to_bytes().unwrap()).unwrap();
            assert_eq!(names(&saved), ["mlp.1.bias", "mlp.1.weight"]);
            if stops {
                (params, model, adamw) = build();
                assert!(saved.resume(&mut params, &mut adamw).is_err());
                saved.only(is_adapter).resume(&mut params, &mut adamw).unwrap();
            }
        }
        state(&params, &adamw)
    };
    assert!(run(true) == run(false));
}

#[test]
fn a_tied_weight_does_not_resume_without_its_state() {
    let ((mut params, model), mut adam) = (Noisy::<f32>::new(0), Adam::new(0.1));
    adam.step(&mut params, |tape| model.loss(tape.ones([2, 3]))).unwrap();
    let saved = Checkpoint::subset(&params, Some(&adam), |name| name == "tied");
    assert_eq!(names(&saved), ["mlp.0.weight", "tied"]);
    let saved = saved.only(|name| name == "tied");
    saved.load(&mut params).unwrap();
    assert!(saved.resume(&mut params, &mut adam).unwrap_err().to_string().contains("missing \"mlp.0.weight\""));
}

#[test]
fn tensors_and_gradients_are_walked_whatever_their_types() {
    let (mut params, mut grads) = (Params::new(0), Grads::new());
    let (half, z) = (params.add("half", &array![[f16::ONE]]), params.add("z", &array![Complex32::new(3.0, 4.0)]));
    params.zeros::<f64>("unused", &[0]);
    grads.accumulate(&params, |tape| tape.param(half).cast::<f32>().sum() * 2.0 + tape.param(z).abs2().sum()).unwrap();
    let describe = |key| {
        let (value, gradient) = (params.to_array::<Complex64>(key), grads.to_array::<f64>(key));
        (params.dtype(key), params.shape(key), value.sum(), gradient.map(|gradient| gradient.sum()))
    };
    let expected = [
        (DType::F16, &[1, 1][..], Complex64::ONE, Some(2.0)),
        (DType::C32, &[1], Complex64::new(3.0, 4.0), Some(6.0)),
        (DType::F64, &[0], Complex64::ZERO, None),
    ];
    assert_eq!(Vec::from_iter(params.keys().map(describe)), expected);
}
