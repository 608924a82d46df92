use std::sync::{Mutex, mpsc};
use std::thread::{sleep, spawn};
use std::time::Duration;

static TOTAL: Mutex<u64> = Mutex::new(0);

#[inline(never)]
fn wait_for_lock() {
    *TOTAL.lock().unwrap() += 1;
}

fn main() {
    let (sender, receiver) = mpsc::channel();
    let held = TOTAL.lock().unwrap();
    let threads = [spawn(wait_for_lock), spawn(move || receiver.recv().unwrap())];
    sleep(Duration::from_millis(400));
    drop(held);
    sender.send(()).unwrap();
    for thread in threads {
        thread.join().unwrap();
    }
}
