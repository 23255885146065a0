use holdover_resp::{Frame, FrameScanner, Protocol, ProtocolError, Reply};

const EVERY_TYPE: &[u8] = b">6\r\n%1\r\n+a\r\n:-12\r\n~2\r\n#t\r\n_\r\n*2\r\n,1.5\r\n(123\r\n\
    =6\r\ntxt:hi\r\n-ERR no\r\n$4\r\na\r\nb\r\n";

fn written(frame: &Frame, protocol: Protocol) -> Vec<u8> {
    let mut reply = Reply::new(protocol);
    frame.write(&mut reply);
    reply.into_bytes()
}

#[test]
fn every_type_is_read_and_written_in_both_protocols() {
    let (frame, len) = Frame::parse(EVERY_TYPE).unwrap();
    assert_eq!(len, EVERY_TYPE.len());
    assert_eq!(written(&frame, Protocol::Resp3), EVERY_TYPE);
    let downgraded =
        b"*6\r\n*2\r\n+a\r\n:-12\r\n*2\r\n:1\r\n$-1\r\n*2\r\n$3\r\n1.5\r\n$3\r\n123\r\n\
        $2\r\nhi\r\n-ERR no\r\n$4\r\na\r\nb\r\n";
    assert_eq!(written(&frame, Protocol::Resp2), downgraded);
}

#[test]
fn the_scanner_finds_the_end_byte_by_byte() {
    let mut scanner = FrameScanner::new();
    for frame in [
        EVERY_TYPE,
        b"*0\r\n",
        b"*-1\r\n",
        b"$-1\r\n",
        b"|1\r\n+a\r\n+b\r\n:1\r\n",
    ] {
        for len in 0..frame.len() {
            assert_eq!(scanner.scan(&frame[..len]), Ok(None));
            assert_eq!(Frame::parse(&frame[..len]), Err(ProtocolError::Incomplete));
        }
        assert_eq!(
            scanner.scan(&[frame, b"+next"].concat()),
            Ok(Some(frame.len()))
        );
    }
}

#[test]
fn huge_lengths_and_depths_cost_nothing() {
    let deep = ["*1\r\n".repeat(100_000), ":1\r\n".into()].concat();
    assert_eq!(
        FrameScanner::new().scan(deep.as_bytes()),
        Ok(Some(deep.len()))
    );
    assert_eq!(Frame::parse(deep.as_bytes()), Err(ProtocolError::TooDeep));
    for marker in ['*', '%', '|', '$'] {
        let huge = format!("{marker}{}\r\n", i64::MAX).repeat(3);
        assert_eq!(FrameScanner::new().scan(huge.as_bytes()), Ok(None));
        assert_eq!(
            Frame::parse(huge.as_bytes()),
            Err(ProtocolError::Incomplete)
        );
    }
}

#[test]
fn a_header_can_be_inserted_afterwards() {
    let mut reply = Reply::new(Protocol::Resp2);
    reply.error("ERR two\r\nlines");
    let mark = reply.mark();
    reply.bulk(b"key");
    reply.count(100);
    reply.insert_map(mark, 1);
    assert_eq!(
        reply.as_bytes(),
        b"-ERR two  lines\r\n*2\r\n$3\r\nkey\r\n:100\r\n"
    );
}
