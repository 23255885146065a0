use holdover_rdb::{Dialect, Fault, Reader};

use crate::{SAMPLES, load, save};

fn fault(file: &[u8]) -> Fault {
    load(file).err().expect("an error").fault
}

#[test]
fn a_cut_or_changed_file_is_an_error() {
    let sample = SAMPLES[3].0;
    for length in (0..sample.len()).step_by(97).chain([sample.len() - 1]) {
        assert!(
            matches!(fault(&sample[..length]), Fault::Truncated),
            "{length}"
        );
    }
    let mut changed = sample.to_vec();
    changed[12] ^= 1;
    assert!(matches!(fault(&changed), Fault::Checksum));
    assert!(matches!(fault(b"REDIS0015\xff"), Fault::Version(15)));
    assert!(matches!(fault(b"*1\r\n$4\r\nPING\r\n"), Fault::NotRdb));
}

#[test]
fn whatever_loads_from_a_mangled_file_can_be_saved_and_loaded_again() {
    let (mut random, mut loaded) = (fastrand::Rng::with_seed(1), 0);
    for round in 0..300 {
        let mut file = SAMPLES[round % SAMPLES.len()].0.to_vec();
        let checked = file.len() - 8;
        file[checked..].fill(0);
        for _ in 0..random.usize(1..3) {
            file[random.usize(9..checked)] = random.u8(..);
        }
        if let Ok(keyspace) = load(&file) {
            load(&save(&keyspace, Dialect::Redis, true)).unwrap();
            loaded += 1;
        }
    }
    assert!((25..275).contains(&loaded), "{loaded}");
}

#[test]
fn a_declared_length_allocates_nothing() {
    let huge = b"\x81\x7f\xff\xff\xff\xff\xff\xff\xff";
    let bodies = [
        [&b"\x00\x01k"[..], b"\x80\xff\xff\xff\xff"].concat(),
        [&b"\x01\x01k"[..], huge].concat(),
        [&b"\xfb"[..], huge, huge, b"\x00\x01k\x01v"].concat(),
    ];
    for body in bodies {
        assert!(matches!(
            fault(&[b"REDIS0009", &body[..]].concat()),
            Fault::Truncated
        ));
    }
    assert!(matches!(
        fault(b"REDIS0009\x00\x01k\xc3\x02\x80\x3f\xff\xff\xff\x00a"),
        Fault::Corrupt(_)
    ));
}

#[test]
fn a_modules_own_state_is_passed_over_but_its_keys_are_not() {
    let id = b"\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03";
    let state = [
        b"REDIS0012\xf7",
        &id[..],
        b"\x02\x02\x05\x02hi\x03aaaa\x00\xff\0\0\0\0\0\0\0\0rest",
    ]
    .concat();
    let mut source = &state[..];
    let mut reader = Reader::new(&mut source).unwrap();
    reader.for_each(|_| panic!("there are no keys")).unwrap();
    assert_eq!(
        (reader.skipped_modules(), reader.unread()),
        (&["ReJSON-RL".to_owned()][..], &b"rest"[..])
    );
    let message = load(&[b"REDIS0012\x07\x03doc", &id[..]].concat())
        .err()
        .unwrap()
        .to_string();
    assert!(
        message.contains("ReJSON-RL") && message.contains("\"doc\""),
        "{message}"
    );
}
