// Threads that start and end all the time, a mutex and a channel.
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::{mpsc, Mutex};
use std::{env, error, path, process, thread, time};

fn mix(seed: u64) -> u64 {
    (0..60_000).fold(seed, |sum, i| (sum * 31 + i) % 1000003)
}

fn main() -> Result<(), Box<dyn error::Error>> {
    let arguments: Vec<String> = env::args().collect();
    let mut log = File::options().create(true).append(true).open("log")?;
    let table = File::create("table")?;
    fs::write("state", "1")?;
    for step in 1..=arguments[2].parse::<u64>()? {
        if path::Path::new(&arguments[1]).exists() {
            break;
        }
        let start: u64 = fs::read_to_string("state")?.parse()?;
        let total = Mutex::new(0);
        let (sender, receiver) = mpsc::channel();
        thread::scope(|scope| {
            scope.spawn(|| *total.lock().unwrap() += mix(start));
            scope.spawn(|| *total.lock().unwrap() += mix(start + 1));
            scope.spawn(|| sender.send(mix(start + 2)).unwrap());
        });
        let mut state = (total.into_inner()? + receiver.recv()?) % 1000003;
        if step % 25 == 0 {
            let child = process::Command::new("expr").args([&state.to_string(), "+", "1"]).output()?;
            state = String::from_utf8(child.stdout)?.trim().parse()?;
        }
        fs::write("state.new", state.to_string())?;
        fs::rename("state.new", "state")?;
        table.write_all_at(format!("{step:7}\n").as_bytes(), state % 64 * 8)?;
        writeln!(log, "{step} {state}")?;
        println!("{step} {state}");
        thread::sleep(time::Duration::from_millis(arguments[3].parse()?));
    }
    Ok(())
}
