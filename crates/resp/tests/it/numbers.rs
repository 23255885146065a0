use holdover_resp::{format_double, parse_integer};
use holdover_testkit::{Flavor, Redis};

#[test]
fn integers_are_read_strictly() {
    for value in [0, 7, -7, 10, i64::MAX, i64::MIN] {
        assert_eq!(parse_integer(value.to_string().as_bytes()), Some(value));
    }
    let too_large = [
        "9223372036854775808",
        "-9223372036854775809",
        "18446744073709551617",
    ];
    for text in ["", "-", "-0", "01", "+1", " 1", "1 ", "1.0"]
        .iter()
        .chain(&too_large)
    {
        assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
    }
}

#[test]
fn doubles_print_as_redis_prints_scores() {
    let redis = Redis::start(Flavor::Redis, &[]);
    let mut client = redis.client();
    let edges = ["0", "inf", "-inf", "5e-324", "1.7976931348623157e308"].map(String::from);
    let grid = (-25..21).flat_map(|exponent| {
        ["1", "-2.5", "1.25", "1.234567", "1.2345678912"]
            .map(|digits| format!("{digits}e{exponent}"))
    });
    let mut random = fastrand::Rng::with_seed(2);
    let any = (0..10_000).map(|turn| match turn % 4 {
        0 => f64::from_bits(random.u64(..f64::INFINITY.to_bits())),
        1 => 2f64.powi(random.i32(-1022..1024)),
        2 => random.f64() * 10f64.powi(random.i32(-8..25)),
        _ => f64::from(random.u32(..1000)) * 10f64.powi(random.i32(-30..40)),
    });
    let texts = grid
        .chain(edges)
        .chain(any.map(|value| format!("{value:e}")));
    for (member, text) in texts.enumerate() {
        let theirs = client.call(&["ZINCRBY", "scores", &text, &member.to_string()]);
        let ours = format_double(text.parse().unwrap());
        let ours = str::from_utf8(&ours).unwrap();
        assert_eq!(theirs, ours, "{text}");
    }
}

#[test]
fn every_double_reads_back_the_same() {
    let mut random = fastrand::Rng::with_seed(1);
    let values = std::iter::repeat_with(|| f64::from_bits(random.u64(..)));
    for value in values.filter(|value| !value.is_nan()).take(50_000) {
        let text = format_double(value);
        assert_eq!(str::from_utf8(&text).unwrap().parse(), Ok(value));
    }
}
