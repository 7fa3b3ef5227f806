//! The functions of `cufile.h`.

use super::super::super::codes::cufile::{
    INTERNAL, INVALID_VALUE, UNSUPPORTED_LIMIT, VERSION_MISMATCH, VERSION_UNREADABLE,
};
use super::super::parameters::{BOUNCE_SLABS, CACHE, DIRECT_IO, PINNED, POSIX_SLABS};
use super::super::transfers::Direction;
use super::{Function, Gives, anytime, function};

pub static ALL: &[Function] = &[
    function("cuFileDriverOpen", "", |_| Ok(())),
    anytime("cuFileDriverClose", "", |call| call.close_driver()),
    anytime("cuFileUseCount", "", |call| call.use_count()).giving(Gives::Count),
    anytime("cuFileGetVersion", "_", |call| call.cufile_version()).failing_with(VERSION_UNREADABLE),
    anytime("cuFileDriverGetProperties", "_", |call| {
        call.driver_properties()
    })
    .failing_with(VERSION_MISMATCH),
    anytime("cuFileDriverSetPollMode", "_n", |call| call.set_poll_mode()),
    anytime("cuFileDriverSetMaxDirectIOSize", "n", |call| {
        call.set_limit(&DIRECT_IO, call.arguments[0], INVALID_VALUE)
    }),
    anytime("cuFileDriverSetMaxCacheSize", "n", |call| {
        call.set_limit(&CACHE, call.arguments[0], UNSUPPORTED_LIMIT)
    })
    .failing_with(UNSUPPORTED_LIMIT),
    anytime("cuFileDriverSetMaxPinnedMemSize", "n", |call| {
        call.set_limit(&PINNED, call.arguments[0], UNSUPPORTED_LIMIT)
    })
    .failing_with(UNSUPPORTED_LIMIT),
    anytime("cuFileDriverGetP2PFlags", "i_", |call| call.p2p_flags()),
    anytime("cuFileDriverSetP2PFlags", "ii", |call| call.set_p2p_flags()),
    anytime("cuFileGetBARSizeInKB", "i_", |call| call.bar_size()),
    anytime("cuFileExportPCIeTopology", "_", |call| {
        call.export_topology()
    })
    .failing_with(INTERNAL),
    // Parameters.
    anytime("cuFileGetParameterSizeT", "i_", |call| {
        call.size_parameter()
    }),
    anytime("cuFileGetParameterBool", "i_", |call| call.flag_parameter()),
    anytime("cuFileGetParameterString", "i_i", |call| {
        call.text_parameter()
    }),
    anytime("cuFileGetParameterMinMaxValue", "i__", |call| {
        call.parameter_range()
    }),
    anytime("cuFileGetParameterPosixPoolSlabArray", "__i", |call| {
        call.slabs(POSIX_SLABS)
    }),
    anytime(
        "cuFileGetParameterGpuBounceBufferSlabArray",
        "__i",
        |call| call.slabs(BOUNCE_SLABS),
    ),
    anytime("cuFileSetParameterSizeT", "in", |call| {
        call.set_size_parameter()
    }),
    anytime("cuFileSetParameterBool", "i_", |call| {
        call.set_flag_parameter()
    }),
    anytime("cuFileSetParameterString", "i_", |call| {
        call.set_text_parameter()
    }),
    anytime("cuFileSetParameterPosixPoolSlabArray", "__i", |call| {
        call.set_slabs(POSIX_SLABS)
    }),
    anytime(
        "cuFileSetParameterGpuBounceBufferSlabArray",
        "__i",
        |call| call.set_slabs(BOUNCE_SLABS),
    ),
    // Statistics.
    anytime("cuFileSetStatsLevel", "i", |call| {
        call.set_statistics_level()
    }),
    anytime("cuFileGetStatsLevel", "_", |call| {
        call.store_statistics_level()
    }),
    anytime("cuFileStatsStart", "", |call| call.start_statistics()),
    anytime("cuFileStatsStop", "", |call| call.stop_statistics()),
    anytime("cuFileStatsReset", "", |call| call.reset_statistics()),
    anytime("cuFileGetStatsL1", "_", |call| call.store_statistics(1)),
    anytime("cuFileGetStatsL2", "_", |call| call.store_statistics(2)),
    anytime("cuFileGetStatsL3", "_", |call| call.store_statistics(3)),
    // Transfers.
    function("cuFileHandleRegister", "__", |call| call.register_file()),
    anytime("cuFileHandleDeregister", "h", |call| call.deregister_file()),
    function("cuFileBufRegister", "pni", |call| call.register_buffer()),
    anytime("cuFileBufDeregister", "p", |call| call.deregister_buffer()),
    function("cuFileRead", "hpnoo", |call| {
        call.transfer_now(Direction::Read)
    })
    .giving(Gives::Count),
    function("cuFileWrite", "hpnoo", |call| {
        call.transfer_now(Direction::Write)
    })
    .giving(Gives::Count),
    function("cuFileReadv", "h_noi", |call| {
        call.transfer_vector(Direction::Read)
    })
    .giving(Gives::Count),
    function("cuFileWritev", "h_noi", |call| {
        call.transfer_vector(Direction::Write)
    })
    .giving(Gives::Count),
    function("cuFileReadAsync", "hp____h", |call| {
        call.transfer_later(Direction::Read)
    }),
    function("cuFileWriteAsync", "hp____h", |call| {
        call.transfer_later(Direction::Write)
    }),
    function("cuFileStreamRegister", "hi", |call| call.register_stream()),
    anytime("cuFileStreamDeregister", "h", |call| {
        call.deregister_stream()
    }),
    function("cuFileBatchIOSetUp", "_i", |call| call.set_up_batch()),
    function("cuFileBatchIOSubmit", "hi_i", |call| call.submit_batch()),
    function("cuFileBatchIOGetStatus", "hi___", |call| {
        call.batch_status()
    }),
    function("cuFileBatchIOCancel", "h", |call| call.cancel_batch()),
    anytime("cuFileBatchIODestroy", "h", |call| call.destroy_batch()),
];
