//! What the process really holds, as the system counts it.

use holdover_testkit::{Client, Holdover, eventually, eventually_eq};

use crate::BINARY;

const MIB: usize = 1 << 20;
/// Beside the share of the keys, as docs/settings.md states it.
const FIXED_BYTES: usize = 64 * MIB;

fn start(args: &[&str]) -> Holdover {
    Holdover::start(
        BINARY,
        &[
            args,
            &["--appendonly", "no", "--save", "", "--threads", "2"],
        ]
        .concat(),
    )
}

fn resident(client: &mut Client) -> usize {
    client.info("used_memory_rss").parse().unwrap()
}

fn run_each(client: &mut Client, count: usize, line: impl Fn(usize) -> String) {
    for lines in Vec::from_iter((0..count).map(line)).chunks(1000) {
        assert!(
            client
                .run_all(lines)
                .iter()
                .all(|reply| !reply.is_error(""))
        );
    }
}

#[test]
fn memory_goes_back_after_mass_expiry_although_survivors_lie_on_every_page() {
    let server = start(&[]);
    let mut client = server.client();
    let (keys, spacing) = (40_000, 10);
    client.run("HSET hash field value");
    run_each(&mut client, keys, |key| {
        format!("SETRANGE key:{key} 4000 {key}")
    });
    eventually("the keys are resident", || {
        resident(&mut client) > 150 * MIB
    });
    let deadline = |key| {
        if key % spacing == 0 {
            9_000_000_000_000 + key
        } else {
            1
        }
    };
    run_each(&mut client, keys, |key| match deadline(key) {
        1 => format!("PEXPIRE key:{key} 1"),
        at => format!("PEXPIREAT key:{key} {at}"),
    });
    eventually_eq(|| client.info("expired_keys"), "36000");
    eventually("the memory is back", || {
        resident(&mut client) < 24 * MIB + FIXED_BYTES
    });
    for key in (0..keys).step_by(spacing) {
        let replies = client.run_all(&[
            format!("GETRANGE key:{key} 4000 -1"),
            format!("PEXPIRETIME key:{key}"),
        ]);
        assert_eq!(replies[0], key.to_string().as_str());
        assert_eq!(replies[1], deadline(key) as i64);
    }
    assert_eq!(client.run("HGET hash field"), "value");
}

#[test]
fn maxmemory_holds_when_the_sizes_of_values_change() {
    let server = start(&[
        "--maxmemory",
        "100mb",
        "--maxmemory-policy",
        "allkeys-random",
    ]);
    let mut client = server.client();
    for size in [6_000, 9_000, 30_000, 200_000] {
        run_each(&mut client, 110 * MIB / size, |key| {
            format!("SETRANGE {size}:{key} {size} x")
        });
    }
    eventually(
        "the process is within its bound, and still full of keys",
        || {
            let used: usize = client.info("used_memory").parse().unwrap();
            resident(&mut client) < 120 * MIB + FIXED_BYTES && used > 45 * MIB
        },
    );
}
