//! Files that other tools write or read.

use safetensors::SafeTensors;
use wengert::prelude::*;

use super::damage::with_header;
use crate::support::{Fixture, assert_near, fixture_path};

#[test]
fn the_metadata_name_pytorchs_layout_unless_the_user_names_another() {
    let format = |checkpoint: Checkpoint| {
        let bytes = checkpoint.to_bytes().unwrap();
        assert_eq!(Checkpoint::from_bytes(&bytes).unwrap(), checkpoint);
        SafeTensors::read_metadata(&bytes).unwrap().1.metadata().as_ref().unwrap()["format"].clone()
    };
    assert_eq!(format(Checkpoint::new(&Params::new(0))), "pt");
    assert_eq!(format(Checkpoint::new(&Params::new(0)).with_metadata("format", "mine")), "mine");
}

#[test]
fn a_layer_without_a_name_has_the_names_of_a_bare_module() {
    let layers: [fn(&mut Params, &str); 11] = [
        |params, name| _ = Linear::<f32>::new(params, name, 2, 2),
        |params, name| _ = Mlp::<f32>::new(params, name, &[2, 2, 2], Relu),
        |params, name| _ = Conv2d::<f32>::new(params, name, 2, 2, 1),
        |params, name| _ = Embedding::<f32>::new(params, name, 2, 2),
        |params, name| _ = BatchNorm::<f32>::new(params, name, 2),
        |params, name| _ = GroupNorm::<f32>::new(params, name, 1, 2),
        |params, name| _ = LayerNorm::<f32>::new(params, name, 2),
        |params, name| _ = Lstm::<f32>::new(params, name, 2, 2),
        |params, name| _ = Gru::<f32>::new(params, name, 2, 2),
        |params, name| _ = MultiheadAttention::<f32>::new(params, name, 2, 1),
        |params, name| _ = TransformerBlock::<f32>::new(params, name, 2, 1),
    ];
    for add in layers {
        let [bare, named] = ["", "layer"].map(|name| {
            let mut params = Params::new(0);
            add(&mut params, name);
            Vec::from_iter(params.keys().map(|key| params.name(key).to_owned()))
        });
        assert_eq!(Vec::from_iter(bare.iter().map(|name| format!("layer.{name}"))), named);
    }
}

#[test]
fn a_run_whose_names_start_with_a_dot_resumes_in_a_layer_without_a_name() {
    let (mut old, mut adam) = (Params::new(0), Adam::new(0.25));
    let weight = old.add(".weight", &array![[1.0_f64]]);
    adam.step(&mut old, |tape| tape.param(weight).sum()).unwrap();
    let saved = Checkpoint::with_optimizer(&old, &adam);
    let (mut params, mut adam) = (Params::new(0), Adam::new(0.25));
    let layer = Linear::<f64>::without_bias(&mut params, "", 1, 1);
    saved.resume(&mut params, &mut adam).unwrap();
    // With its moments, Adam goes only a nineteenth of a step back.
    adam.step(&mut params, |tape| -tape.param(layer.weight).sum()).unwrap();
    assert_near(params.get(layer.weight).item(), 0.75 + 0.25 / 19.0, 1e-8);

    params.zeros::<f64>(".weight", &[1, 1]);
    assert_eq!(saved.load_partial(&mut params).missing, ["weight"]);
}

#[test]
fn a_state_dict_needs_no_count_of_batches() {
    let (mut source, mut params) = (Params::new(0), Params::new(0));
    source.add("running_mean", &array![3.0_f32]);
    let norm = BatchNorm::<f32>::without_affine(&mut params, "", 1);
    assert_eq!(Checkpoint::new(&source).load_partial(&mut params).missing, ["running_var"]);
    source.add("running_var", &array![5.0_f32]);
    Checkpoint::new(&source).load(&mut params).unwrap();
    assert_eq!((params.get(norm.running_var).item(), params.get(norm.num_batches_tracked).item()), (5.0, 0.0));
}

#[test]
fn eight_bit_floats_and_unsigned_integers_load_as_pytorch_converts_them() {
    let (saved, theirs) = (Checkpoint::open(fixture_path("narrow_types")).unwrap(), Fixture::open("narrow_types"));
    let names = Vec::from_iter(saved.shapes().filter(|(name, _)| !name.ends_with(".f64")));
    assert_eq!(names.len(), 8);
    for (name, shape) in names {
        let mut params = Params::new(0);
        let x = params.zeros::<f64>(name, shape);
        assert_eq!(saved.load_partial(&mut params).misshapen, []);
        let text = |numbers: ArrayViewD<'_, f64>| format!("{:?}", numbers.as_slice().unwrap());
        assert_eq!(text(params.get(x)), text(theirs.get(&format!("{name}.f64")).view()), "{name}");
    }
    let packed = [with_header(r#"{"x":{"dtype":"F4","shape":[2],"data_offsets":[0,1]}}"#), vec![0]].concat();
    let mut params = Params::new(0);
    params.zeros::<f32>("x", &[2]);
    let error = Checkpoint::from_bytes(&packed).unwrap().load(&mut params).unwrap_err().to_string();
    assert!(error.contains("F4, cannot be read"), "{error}");
}

#[test]
fn a_file_of_another_kind_is_named_for_what_it_is() {
    let files: [(&[u8], &str); 7] = [
        (b"PK\x03\x04\0\0\x08\x08\0\0", "torch.save"),
        (b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46\xf9", "torch.save"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"{\n  \"metadata\": {\n", "index of a sharded model"),
        (b"<!doctype html>", "web page"),
        (b"GGUF\x03\0\0\0", "starts with \"GGUF"),
        (&200_000_000_u64.to_le_bytes(), "a header of 200000000 bytes"),
    ];
    for (file, cause) in files {
        let error = Checkpoint::from_bytes(file).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_mismatch_of_many_tensors_prints_a_few_and_holds_them_all() {
    let [source, mut params] = ["module.net", "net"].map(|name| {
        let mut params = Params::new(0);
        Mlp::<f32>::new(&mut params, name, &[1; 51], Relu);
        params
    });
    let error = Checkpoint::new(&source).load(&mut params).unwrap_err();
    let expected =
        r#"the checkpoint is of another model: missing "net.0.weight", "net.0.bias", "net.1.weight" and 97 more; "#
            .to_owned()
            + r#"unexpected "module.net.0.bias", "module.net.0.weight", "module.net.1.bias" and 97 more"#;
    assert_eq!([format!("{error}"), format!("{error:?}")], [expected.as_str(); 2]);
    assert!(matches!(error, CheckpointError::Mismatch(all) if all.missing.len() == 100 && all.unexpected.len() == 100));
}

#[test]
fn a_run_of_fifty_thousand_tensors_is_saved_and_resumed() {
    let (mut params, mut adamw) = (Params::new(0), AdamW::new(0.1));
    let all = Vec::from_iter((0..50_000).map(|i| params.zeros::<f32>(&format!("experts.{i}.weight"), &[2])));
    let mut fresh = params.clone();
    adamw.step(&mut params, |tape| all.iter().map(|&w| tape.param(w).sum()).sum::<Var<'_>>()).unwrap();
    let bytes = Checkpoint::with_optimizer(&params, &adamw).to_bytes().unwrap();
    Checkpoint::from_bytes(&bytes).unwrap().resume(&mut fresh, &mut AdamW::new(0.1)).unwrap();
    assert_near(fresh.get(all[49_999])[1], -0.1, 1e-6);
}
