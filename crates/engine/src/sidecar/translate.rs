//! The link speaks RESP3. This gives a RESP2 client the reply that Redis would have given it.

use holdover_resp::{Frame, Protocol, Reply};

use super::job::{Job, Step};

#[inline]
pub(super) fn translate(upstream: &[u8], job: &Job, steps: &[Step], reply: &mut Reply) {
    if reply.protocol() == Protocol::Resp3 || matches!(upstream[0], b'+' | b'-' | b':' | b'$') {
        return reply.raw(upstream);
    }
    match Frame::parse(upstream) {
        Err(cause) => reply.error(format!(
            "ERR the upstream's reply cannot be put into RESP2: {cause}"
        )),
        Ok((frame, _)) if !job.is_transaction() => reshape(&frame, &steps[0], false, reply),
        Ok((Frame::Array(results), _)) if results.len() == steps.len() => {
            reply.array(results.len());
            results
                .iter()
                .zip(steps)
                .for_each(|(result, step)| reshape(result, step, true, reply));
        }
        Ok((Frame::Null, _)) => reply.null_array(),
        Ok((frame, _)) => frame.write(reply),
    }
}

fn reshape(frame: &Frame, step: &Step, is_in_transaction: bool, reply: &mut Reply) {
    match frame {
        Frame::Null if has_null_array(step, is_in_transaction) => reply.null_array(),
        Frame::Array(pairs)
            if pairs.first().is_some_and(|pair| pair.items().len() == 2)
                && has_flat_pairs(step) =>
        {
            reply.array(2 * pairs.len());
            pairs
                .iter()
                .flat_map(Frame::items)
                .for_each(|item| item.write(reply));
        }
        Frame::Map(streams) if step.is("xread") || step.is("xreadgroup") => {
            reply.array(streams.len() / 2);
            for stream in streams.chunks(2) {
                reply.array(2);
                stream.iter().for_each(|item| item.write(reply));
            }
        }
        Frame::Array(places) if step.is("geopos") => {
            reply.array(places.len());
            places.iter().for_each(|place| {
                if *place == Frame::Null {
                    reply.null_array()
                } else {
                    place.write(reply)
                }
            });
        }
        _ => frame.write(reply),
    }
}

fn has_null_array(step: &Step, is_in_transaction: bool) -> bool {
    match step.name() {
        "blpop" | "brpop" | "blmpop" | "lmpop" | "bzpopmin" | "bzpopmax" | "bzmpop" | "zmpop"
        | "xread" | "xrange" | "xrevrange" => true,
        "blmove" | "brpoplpush" => !is_in_transaction,
        "lpop" | "rpop" => step.args.len() > 2,
        "zrank" | "zrevrank" => step.args.len() > 3,
        _ => step.is("xreadgroup"),
    }
}

fn has_flat_pairs(step: &Step) -> bool {
    step.name() == "hrandfield" || (step.name().starts_with('z') && step.name() != "zmpop")
}
