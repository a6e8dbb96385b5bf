//! The caches of kernels' code and of compiled shaders.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use wgpu::{BindingType, BufferBindingType};

use super::adapter::{ARGUMENT_BYTES, Adapter};
use super::kernel::Part;
use super::link::{self, Code};
use super::pages::Pages;

/// A cache that keeps the [`KEPT`](Self::KEPT) entries that were used last, and at most as many again.
struct Recent<K, V> {
    new: HashMap<K, V>,
    old: HashMap<K, V>,
}

impl<K, V> Default for Recent<K, V> {
    fn default() -> Self {
        Self { new: HashMap::new(), old: HashMap::new() }
    }
}

impl<K: Hash + Eq, V: Clone> Recent<K, V> {
    const KEPT: usize = 1024;

    fn get(&mut self, key: K, make: impl FnOnce(&K) -> V) -> V {
        if let Some(value) = self.new.get(&key) {
            return value.clone();
        }
        let value = self.old.remove(&key).unwrap_or_else(|| make(&key));
        if self.new.len() == Self::KEPT {
            self.old = std::mem::take(&mut self.new);
        }
        self.new.insert(key, value.clone());
        value
    }
}

#[derive(Default)]
pub struct Shaders {
    codes: Recent<Vec<Part>, Arc<Code>>,
    codes_made: usize,
    /// By the numbers of their kernels, and how many pages they bind.
    pipelines: Recent<(Vec<usize>, usize), wgpu::ComputePipeline>,
    /// By how many pages they bind.
    layouts: HashMap<usize, wgpu::BindGroupLayout>,
    /// By the buffers that they bind.
    bindings: HashMap<Vec<wgpu::Buffer>, wgpu::BindGroup>,
}

impl Shaders {
    pub fn code(&mut self, parts: Vec<Part>) -> Arc<Code> {
        self.codes.get(parts, |parts| {
            self.codes_made += 1;
            Arc::new(Code::new(parts, self.codes_made))
        })
    }

    fn layout(&mut self, adapter: &Adapter, slots: usize) -> wgpu::BindGroupLayout {
        let entry = |binding: u32| {
            let ty =
                if binding == 0 { BufferBindingType::Uniform } else { BufferBindingType::Storage { read_only: false } };
            let ty = BindingType::Buffer { ty, has_dynamic_offset: binding == 0, min_binding_size: None };
            wgpu::BindGroupLayoutEntry { binding, visibility: wgpu::ShaderStages::COMPUTE, ty, count: None }
        };
        let make = || {
            let entries: Vec<_> = (0..=2 * slots as u32).map(entry).collect();
            adapter.device.create_bind_group_layout(&wgpu::BindGroupLayoutDescriptor { label: None, entries: &entries })
        };
        self.layouts.entry(slots).or_insert_with(make).clone()
    }

    pub fn pipeline(
        &mut self,
        adapter: &mut Adapter,
        codes: &[&Code],
        slots: usize,
        pages: &Pages,
    ) -> wgpu::ComputePipeline {
        let layout = self.layout(adapter, slots);
        self.pipelines.get((codes.iter().map(|code| code.number).collect(), slots), |_| {
            adapter.counters.shaders += 1;
            let (device, source) = (&adapter.device, link::shader(codes, slots, pages.size));
            let source = wgpu::ShaderSource::Wgsl(source.into());
            let layout = wgpu::PipelineLayoutDescriptor { bind_group_layouts: &[Some(&layout)], ..Default::default() };
            device.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
                label: None,
                layout: Some(&device.create_pipeline_layout(&layout)),
                module: &device.create_shader_module(wgpu::ShaderModuleDescriptor { label: None, source }),
                entry_point: Some("dispatch"),
                compilation_options: wgpu::PipelineCompilationOptions {
                    zero_initialize_workgroup_memory: false,
                    ..Default::default()
                },
                cache: None,
            })
        })
    }

    /// Binds the buffer of arguments, which comes first, and each page twice: as plain words, and as atomic ones.
    pub fn bindings(&mut self, adapter: &Adapter, buffers: Vec<wgpu::Buffer>) -> wgpu::BindGroup {
        let layout = self.layout(adapter, buffers.len() - 1);
        let make = |buffers: &Vec<wgpu::Buffer>| {
            let entry = |binding: usize| {
                let size = wgpu::BufferSize::new(ARGUMENT_BYTES as u64).filter(|_| binding == 0);
                let whole = wgpu::BufferBinding { buffer: &buffers[binding.div_ceil(2)], offset: 0, size };
                wgpu::BindGroupEntry { binding: binding as u32, resource: wgpu::BindingResource::Buffer(whole) }
            };
            let entries: Vec<_> = (0..2 * buffers.len() - 1).map(entry).collect();
            adapter.device.create_bind_group(&wgpu::BindGroupDescriptor {
                label: None,
                layout: &layout,
                entries: &entries,
            })
        };
        self.bindings.entry(buffers).or_insert_with_key(make).clone()
    }

    /// Lets go of buffers that have been replaced.
    pub fn unbind(&mut self) {
        self.bindings.clear();
    }
}
