use std::hint::black_box;

#[inline(never)]
fn update(x: &mut [f64], z: &[f64]) {
    for (to, from) in x.iter_mut().zip(z) {
        *to = *to * 0.5 + from; // update: 2
    }
}

fn main() {
    let (mut x, z) = (vec![0.0; 1003], vec![1.0; 1003]);
    for _ in 0..50 {
        update(black_box(&mut x), black_box(&z));
    }
}
