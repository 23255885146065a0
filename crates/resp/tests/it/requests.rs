use holdover_resp::{
    Batch, ProtocolError, RequestParser, encode_command, peek_first_argument, split_words,
};
use holdover_testkit::{Client, Flavor, Redis};

type Words = Vec<Vec<u8>>;

/// Feeds `input` in random pieces, and stops at random within batches, as a session may.
fn read_all(input: &[u8], random: &mut fastrand::Rng) -> Result<Vec<Words>, ProtocolError> {
    let (mut parser, mut batch) = (RequestParser::new(), Batch::new());
    let (mut start, mut end, mut requests) = (0, 0, Vec::new());
    loop {
        let covered = parser.parse(&input[start..end], true, &mut batch)?;
        if covered == 0 && end == input.len() {
            return Ok(requests);
        }
        let taken = random.usize(1..=100).min(batch.len());
        for request in batch.iter().take(taken) {
            let mut encoded = Vec::new();
            encode_command(&mut encoded, request.args);
            assert_eq!(request.raw, encoded);
            requests.push(request.args.iter().map(|arg| arg.to_vec()).collect());
        }
        start += if taken < batch.len() {
            batch.get(taken - 1).unwrap().end
        } else {
            covered
        };
        let most = 1 << random.usize(..14);
        end = input.len().min(end + random.usize(1..=most));
    }
}

fn random_stream(random: &mut fastrand::Rng) -> (Vec<u8>, Vec<Words>) {
    let (mut input, mut requests) = (Vec::new(), Vec::new());
    for _ in 0..random.usize(..150) {
        let words: Words = (0..random.usize(1..12))
            .map(|_| {
                vec![*random.choice(b"a\r\n$*\"").unwrap(); [0, 3, 10, 120][random.usize(..4)]]
            })
            .collect();
        match random.u8(..8) {
            0 => input.extend(
                random
                    .choice(["\r\n", "*0\r\n", "*-1\r\n"])
                    .unwrap()
                    .bytes(),
            ),
            1 => {
                let quoted = words
                    .iter()
                    .map(|word| format!("\"{}\" ", word.escape_ascii()));
                input.extend(quoted.collect::<String>().bytes().chain(*b"\r\n"));
                requests.push(words);
            }
            _ => {
                encode_command(&mut input, &words);
                requests.push(words);
            }
        }
    }
    (input, requests)
}

#[test]
fn requests_survive_any_split() {
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (input, requests) = random_stream(random);
        assert_eq!(read_all(&input, random), Ok(requests), "seed {seed}");
    }
}

#[test]
fn damage_has_the_same_outcome_however_it_is_split() {
    for seed in 0..100 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let (mut input, _) = random_stream(random);
        input.insert(
            random.usize(..=input.len()),
            *random.choice(b"\r\n$*-9\"").unwrap(),
        );
        assert_eq!(
            read_all(&input, random),
            read_all(&input, random),
            "seed {seed}"
        );
    }
}

#[test]
fn faults_are_worded_as_redis_words_them() {
    let redis = Redis::start(Flavor::Redis, &["--requirepass", "secret"]);
    let long = "1".repeat(66_000);
    let faults = [
        "*x\r\n",
        "*2147483648\r\n",
        "*11\r\n",
        "*1\r\n$-1\r\n",
        "*1\r\n$01\r\n",
        "*1\r\n$536870913\r\n",
        "*1\r\n$16385\r\n",
        "*1\r\n+PING\r\n",
        "GET \"key\r\n",
        "GET 'a'b\r\n",
        &long,
        &format!("*{long}"),
    ];
    for input in faults {
        let outcome = RequestParser::new().parse(input.as_bytes(), false, &mut Batch::new());
        let mut client = Client::connect(redis.port());
        client.send_raw(input.as_bytes());
        let ours = format!("-ERR {}\r\n", outcome.unwrap_err());
        assert_eq!(String::from_utf8_lossy(&client.receive_raw()), ours);
    }
}

#[test]
fn a_large_request_may_be_pipelined_behind_auth() {
    let mut input = b"AUTH secret\r\n".to_vec();
    encode_command(&mut input, &["x"; 50]);
    let (mut parser, mut batch) = (RequestParser::new(), Batch::new());
    assert_eq!(parser.parse(&input, false, &mut batch), Ok(13));
    assert_eq!(
        parser.parse(&input[13..], true, &mut batch),
        Ok(input.len() - 13)
    );
    assert_eq!(batch.get(0).unwrap().args.len(), 50);
}

#[test]
fn words_follow_redis_quoting() {
    let words = split_words(r#" a  "b\x41\n\xzz" 'c\'\n' "" d"e f" "#).unwrap();
    assert_eq!(
        words,
        ["a", "bA\nxzz", "c'\\n", "", "de f"].map(str::as_bytes)
    );
}

#[test]
fn a_peek_finds_the_key_of_a_whole_request_and_nothing_in_other_bytes() {
    let request = b"*2\r\n$3\r\nGET\r\n$3\r\nkey\r\n";
    assert_eq!(peek_first_argument(request), Some(&b"key"[..]));
    for cut in 1..request.len() {
        assert_eq!(peek_first_argument(&request[..cut]), None);
        assert_eq!(peek_first_argument(&request[cut..]), None);
    }
}
