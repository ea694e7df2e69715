#[inline(never)]
fn make_boxes() -> Vec<Box<[u8; 1000]>> {
    let mut boxes = Vec::with_capacity(50);
    for _ in 0..50 {
        boxes.push(Box::new([1; 1000]));
    }
    boxes
}

fn main() {
    let boxes = make_boxes();
    println!("{:p}", boxes[49]);
}
