//! The fuzzer's seeds and findings, each also with seeded damage.
#![cfg(test)]

#[path = "common/fuzz.rs"]
mod fuzz;

#[test]
fn the_fuzzers_inputs_hold() {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds");
    let seeds: Vec<_> =
        folder.read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap()).collect();
    assert!(seeds.len() >= 8);
    for seed in seeds {
        fuzz::check(&seed);
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..300 {
            let mut damaged = seed.clone();
            damaged[random.usize(1..seed.len())] = random.u8(..);
            fuzz::check(&damaged);
        }
    }
}
