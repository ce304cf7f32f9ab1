//! AMD's own hipRTC compiles every kernel. The stand-in is the device, and checks each code object's target.

use graphmem::*;

use crate::stand_in::StandIn;
use crate::support::invalid;

fn load(device: &Device, source: &ModuleSource) -> Result<Module> {
    // SAFETY: the code is text, not a binary image.
    unsafe { device.load(source) }
}

#[test]
#[ignore = "needs the stand-in, and ROCm's hipRTC"]
fn every_kernel_compiles_for_each_architecture() {
    let hip = StandIn::take();
    let files = std::fs::read_dir("kernels").unwrap().map(|entry| entry.unwrap().path());
    let files = Vec::from_iter(files.filter(|path| path.extension().is_some_and(|it| it == "cu")));
    assert!(files.len() >= 3);
    for (ordinal, gfx) in [(10, 0x90a), (11, 0x942), (12, 0x1100)] {
        hip.set(c"gfx", gfx);
        // Opening it compiles the self-test's kernels.
        let device = Device::new(hip.open(ordinal), DeviceOptions::new());
        for file in &files {
            let text = std::fs::read_to_string(file).unwrap();
            let module = load(&device, &ModuleSource::new().hip(&*text).hip_option("-Ikernels"));
            let module = module.unwrap_or_else(|error| panic!("{}: {error}", file.display()));
            let kernels = text.split("__global__ void ").skip(1);
            let found = kernels.map(|rest| module.kernel(rest.split('(').next().unwrap()).unwrap());
            assert!(found.count() > 0 && module.kernel("absent").is_err());
        }
    }
}

#[test]
#[ignore = "needs the stand-in, and ROCm's hipRTC"]
fn bad_source_is_refused_with_the_compilers_message() {
    let hip = StandIn::take();
    let device = Device::new(hip.open(0), DeviceOptions::new());
    let source = ModuleSource::new().hip("extern \"C\" __global__ void k(int* n) { *n = WIDTH; }");
    invalid(load(&device, &source), &["does not compile for gfx", "undeclared identifier 'WIDTH'"]);
    load(&device, &source.clone().hip_option("-DWIDTH=8")).unwrap().kernel("k").unwrap();
    invalid(load(&device, &source.hip_option("-D\0")), &["option", "zero byte"]);
    invalid(
        load(&device, &ModuleSource::new().hip(*b"MZ\0\0")),
        &["neither a code object nor text"],
    );
}
