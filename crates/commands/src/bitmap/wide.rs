//! Runs a loop with the widest vector instructions that this processor has.

#![allow(unsafe_code)]

/// Runs `work`, which must be marked `#[inline(always)]` to be compiled for each processor.
#[inline]
pub(super) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512bw,avx512vpopcntdq,popcnt")]
        fn with_avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        #[target_feature(enable = "avx2,popcnt")]
        fn with_avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }

        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vpopcntdq") {
                // SAFETY: the processor has these features, and both of them imply `avx512f`.
                return unsafe { with_avx512(work) };
            }
            // SAFETY: the processor has these features.
            return unsafe { with_avx2(work) };
        }
    }
    work()
}
