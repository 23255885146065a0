mod bad_input;
mod servers;

use holdover_keyspace::{Clock, Keyspace, Stripes};
use holdover_rdb::{Dialect, Error, Reader, Writer};

/// Each file, and whether it has field deadlines.
const SAMPLES: [(&[u8], bool); 6] = [
    (include_bytes!("../samples/redis-6.2.rdb"), false),
    (include_bytes!("../samples/redis-7.0.rdb"), false),
    (include_bytes!("../samples/redis-7.4.rdb"), true),
    (include_bytes!("../samples/redis-8.8.rdb"), true),
    (include_bytes!("../samples/valkey-9.1.rdb"), true),
    // Valkey 7 and 8 write this version too.
    (include_bytes!("../samples/redis-7.2.rdb"), false),
];

fn load(mut file: &[u8]) -> Result<Keyspace, Error> {
    let (keyspace, size) = (Keyspace::new(Clock::system(), None), file.len() as u64);
    Reader::new(&mut file)?.load_into(&mut keyspace.lock(Stripes::ALL, 0), size)?;
    Ok(keyspace)
}

fn save(keyspace: &Keyspace, dialect: Dialect, is_exact: bool) -> Vec<u8> {
    let (mut writer, mut frames, mut file) = (Writer::new(dialect), Vec::new(), Vec::new());
    let mut view = keyspace.lock(Stripes::ALL, 0);
    writer.announce(0, view.len(), view.entry_counts().1);
    assert!(view.begin_capture(writer.encoder()));
    drop(view);
    while keyspace.capture_step(&mut frames) {}
    writer
        .add(&frames, |bytes| std::io::Write::write_all(&mut file, bytes))
        .unwrap();
    let (end, header) = if is_exact {
        writer.finish_exactly()
    } else {
        (writer.finish(), Vec::new())
    };
    file.extend(end);
    file[..header.len()].copy_from_slice(&header);
    file
}
