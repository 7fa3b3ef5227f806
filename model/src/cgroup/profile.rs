//! Where kernel versions differ. A file that only some versions have says so in its own row.

use super::controller::{Controller, Controllers};

/// The four generations of the rules for `cpuset.cpus.partition`, oldest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Partitions {
    /// A request that cannot be met is refused.
    Strict,
    /// It is accepted, and the partition becomes invalid.
    Lenient,
    /// The same, with `cpuset.cpus.exclusive` and partitions below cgroups that are none.
    Exclusive,
    /// The same, but a partition keeps its CPUs when a sibling asks for them.
    FirstCome,
}

/// The keys of a file are in its order, with spaces between them.
pub struct Profile {
    pub version: &'static str,
    /// The Debian build that the profile was measured on.
    pub release: &'static str,
    pub not_built: Controllers,
    pub not_built_for_v1: Controllers,
    pub tmpfs_options: &'static str,
    /// Decides the order in a directory of names that are not ASCII.
    pub char_is_signed: bool,
    pub seek_notices_removal: bool,
    /// A set-group-id directory gives its group to what anybody makes in it, and not only to what root does.
    pub creator_inherits_group: bool,
    /// `rename` looks for a loop before it looks at a trailing slash (`__start_renaming`).
    pub rename_checks_loops_first: bool,
    /// Moving the process that a half-read list would show next but one ends that list.
    pub move_cuts_list_short: bool,
    pub stat_counts_controllers: bool,
    /// `/proc/cgroups` leaves out those that are not built for v1 (`cgroup1_subsys_absent`).
    pub proc_lists_only_v1_controllers: bool,
    /// Lists and `rmdir` pass over a process whose threads have all begun to exit (`css_task_iter_advance`).
    pub hides_exiting_processes: bool,
    /// A number above 2⁶⁴ becomes the largest, where it used to wrap (`_parse_integer_limit`, `memparse`).
    pub numbers_saturate: bool,
    /// `K` alone is no size, where it used to be 0 (`memparse`).
    pub size_suffix_needs_digits: bool,
    /// What has been removed has no links left, so inotify ends its watches (`kernfs_clear_inode_nlink`).
    pub removal_clears_links: bool,
    /// `F_OFD_GETLK` with `F_UNLCK` finds the file's own locks.
    pub own_locks_can_be_queried: bool,
    /// `sendfile` of no bytes does not look at the file (`do_splice_read`).
    pub skips_empty_splice: bool,
    /// `/proc/PID/cpuset` exists.
    pub has_proc_cpuset: bool,
    /// For `SEEK_DATA` and `SEEK_HOLE`, `default_llseek` takes a negative offset to lie before the end.
    pub proc_seek_is_signed: bool,
    /// `execve` treats any program as set-id while an effective id is not the real one.
    pub exec_compares_real_ids: bool,
    /// The mode of the files in `/proc/PID/fdinfo`.
    pub fdinfo_mode: u32,

    pub partitions: Partitions,
    /// `all` and `N` in lists of CPUs.
    pub lists_have_words: bool,
    /// A stride in such a list needs a separator after it, and does not wrap.
    pub strides_are_checked: bool,
    /// On a machine with one socket and several cores.
    pub relax_level_max: i64,
    pub v2_cpuset_contains_children: bool,
    pub fork_checks_cpuset: bool,
    /// Only a move that changes a task's CPUs needs the right to set them.
    pub same_cpus_need_no_right: bool,
    /// The CPUs that a task has asked for outlast a change of its cpuset (`user_cpus_ptr`).
    pub affinity_outlasts_cpuset: bool,
    /// It does so on a CPU only once that has run an ordinary task, which the model cannot know.
    pub scheduler_reserves_time: bool,

    pub cpu_times: &'static str,
    pub cpu_throttling: &'static str,
    pub v1_cpu_throttling: &'static str,
    pub cpu_weight_min: u64,
    /// `cpu.max` turns its times into nanoseconds before it checks them (`cpu_period_quota_parse`).
    pub cpu_max_wraps: bool,

    pub cpu_has_full_pressure: bool,
    pub pressure_window_min_us: u32,
    pub unprivileged_pressure_window_step_us: u32,

    pub memory_events: &'static str,
    pub memory_stat: &'static str,
    pub memory_node_stat: &'static str,
    pub reclaim_takes_options: bool,
    pub reclaim_takes_max_swappiness: bool,
    /// `mem_cgroup_css_reset` covers `memory.oom.group` and the zswap settings too.
    pub memory_reset_is_complete: bool,
    pub v1_memory_stat: &'static str,
    pub v1_hierarchy_is_optional: bool,
    pub v1_keeps_soft_and_kernel_limits: bool,
    pub v1_swappiness_max: u64,

    pub io_max_takes_low_keys: bool,
    pub io_limit_min: u64,
    /// `enable=` then takes a variable that was never set. The model has it be 0.
    pub io_cost_ignores_overflow: bool,
    pub io_stat_lists_idle_disks: bool,
    pub fractions_are_read_by_digit: bool,
    /// A refused fork counts where the limit is, and above; before, where the fork was.
    pub pids_events_follow_limit: bool,
    /// `rdma.max` is read with `match_token`, and takes `index=` too.
    pub rdma_max_uses_tokens: bool,
    /// `match_int` copies a number into a buffer, and refuses one that is too long for it.
    pub number_buffer_is_fixed: bool,
}

pub const V5_10: Profile = Profile {
    version: "5.10",
    release: "5.10.223",
    not_built: Controllers::of(&[Controller::Misc]),
    not_built_for_v1: Controllers::NONE,
    tmpfs_options: "mode=755",
    char_is_signed: true,
    seek_notices_removal: false,
    creator_inherits_group: false,
    rename_checks_loops_first: false,
    move_cuts_list_short: true,
    stat_counts_controllers: false,
    proc_lists_only_v1_controllers: false,
    hides_exiting_processes: false,
    numbers_saturate: false,
    size_suffix_needs_digits: false,
    removal_clears_links: false,
    own_locks_can_be_queried: false,
    skips_empty_splice: false,
    has_proc_cpuset: true,
    proc_seek_is_signed: true,
    exec_compares_real_ids: true,
    fdinfo_mode: 0o400,
    partitions: Partitions::Strict,
    lists_have_words: false,
    strides_are_checked: false,
    relax_level_max: 2,
    v2_cpuset_contains_children: true,
    fork_checks_cpuset: false,
    same_cpus_need_no_right: false,
    affinity_outlasts_cpuset: false,
    scheduler_reserves_time: false,
    cpu_times: "usage_usec user_usec system_usec",
    cpu_throttling: "nr_periods nr_throttled throttled_usec",
    v1_cpu_throttling: "nr_periods nr_throttled throttled_time",
    cpu_weight_min: 0,
    cpu_max_wraps: true,
    cpu_has_full_pressure: false,
    pressure_window_min_us: 500_000,
    unprivileged_pressure_window_step_us: 1,
    memory_events: "low high max oom oom_kill",
    memory_stat: "anon file kernel_stack percpu sock shmem file_mapped file_dirty file_writeback anon_thp \
        inactive_anon active_anon inactive_file active_file unevictable slab_reclaimable slab_unreclaimable slab \
        workingset_refault_anon workingset_refault_file workingset_activate_anon workingset_activate_file \
        workingset_restore_anon workingset_restore_file workingset_nodereclaim pgfault pgmajfault pgrefill pgscan \
        pgsteal pgactivate pgdeactivate pglazyfree pglazyfreed thp_fault_alloc thp_collapse_alloc",
    memory_node_stat: "anon file kernel_stack shmem file_mapped file_dirty file_writeback anon_thp inactive_anon \
        active_anon inactive_file active_file unevictable slab_reclaimable slab_unreclaimable \
        workingset_refault_anon workingset_refault_file workingset_activate_anon workingset_activate_file \
        workingset_restore_anon workingset_restore_file workingset_nodereclaim",
    reclaim_takes_options: false,
    reclaim_takes_max_swappiness: false,
    memory_reset_is_complete: false,
    v1_memory_stat: "cache rss rss_huge shmem mapped_file dirty writeback swap pgpgin pgpgout pgfault pgmajfault \
        inactive_anon active_anon inactive_file active_file unevictable",
    v1_hierarchy_is_optional: true,
    v1_keeps_soft_and_kernel_limits: true,
    v1_swappiness_max: 100,
    io_max_takes_low_keys: true,
    io_limit_min: 2,
    io_cost_ignores_overflow: true,
    io_stat_lists_idle_disks: false,
    fractions_are_read_by_digit: false,
    pids_events_follow_limit: false,
    rdma_max_uses_tokens: false,
    number_buffer_is_fixed: false,
};

pub const V6_1: Profile = Profile {
    version: "6.1",
    release: "6.1.195",
    not_built: Controllers::NONE,
    tmpfs_options: "mode=755,inode64",
    move_cuts_list_short: false,
    proc_seek_is_signed: false,
    fdinfo_mode: 0o444,
    partitions: Partitions::Lenient,
    lists_have_words: true,
    strides_are_checked: true,
    relax_level_max: 3,
    v2_cpuset_contains_children: false,
    fork_checks_cpuset: true,
    cpu_throttling: "nr_periods nr_throttled throttled_usec nr_bursts burst_usec",
    v1_cpu_throttling: "nr_periods nr_throttled throttled_time nr_bursts burst_time",
    cpu_has_full_pressure: true,
    unprivileged_pressure_window_step_us: 2_000_000,
    memory_events: "low high max oom oom_kill oom_group_kill",
    memory_stat: "anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped \
        file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon \
        inactive_file active_file unevictable slab_reclaimable slab_unreclaimable slab workingset_refault_anon \
        workingset_refault_file workingset_activate_anon workingset_activate_file workingset_restore_anon \
        workingset_restore_file workingset_nodereclaim pgscan pgsteal pgscan_kswapd pgscan_direct pgsteal_kswapd \
        pgsteal_direct pgfault pgmajfault pgrefill pgactivate pgdeactivate pglazyfree pglazyfreed zswpin zswpout \
        thp_fault_alloc thp_collapse_alloc",
    memory_node_stat: "anon file kernel_stack pagetables sec_pagetables shmem file_mapped file_dirty file_writeback \
        swapcached anon_thp file_thp shmem_thp inactive_anon active_anon inactive_file active_file unevictable \
        slab_reclaimable slab_unreclaimable workingset_refault_anon workingset_refault_file \
        workingset_activate_anon workingset_activate_file workingset_restore_anon workingset_restore_file \
        workingset_nodereclaim",
    v1_memory_stat: "cache rss rss_huge shmem mapped_file dirty writeback workingset_refault_anon \
        workingset_refault_file swap pgpgin pgpgout pgfault pgmajfault inactive_anon active_anon inactive_file \
        active_file unevictable",
    v1_hierarchy_is_optional: false,
    v1_keeps_soft_and_kernel_limits: false,
    v1_swappiness_max: 200,
    io_stat_lists_idle_disks: true,
    fractions_are_read_by_digit: true,
    ..V5_10
};

pub const V6_12: Profile = Profile {
    version: "6.12",
    release: "6.12.117",
    not_built_for_v1: Controllers::of(&[Controller::Cpuset, Controller::Memory]),
    char_is_signed: false,
    seek_notices_removal: true,
    creator_inherits_group: true,
    stat_counts_controllers: true,
    number_buffer_is_fixed: true,
    own_locks_can_be_queried: true,
    skips_empty_splice: true,
    proc_seek_is_signed: true,
    partitions: Partitions::Exclusive,
    strides_are_checked: false,
    same_cpus_need_no_right: true,
    affinity_outlasts_cpuset: true,
    scheduler_reserves_time: true,
    cpu_times: "usage_usec user_usec system_usec nice_usec",
    cpu_weight_min: 1,
    pressure_window_min_us: 1,
    memory_stat: "anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped \
        file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon \
        inactive_file active_file unevictable slab_reclaimable slab_unreclaimable slab workingset_refault_anon \
        workingset_refault_file workingset_activate_anon workingset_activate_file workingset_restore_anon \
        workingset_restore_file workingset_nodereclaim pgdemote_kswapd pgdemote_direct pgdemote_khugepaged \
        pgpromote_success pgscan pgsteal pgscan_kswapd pgscan_direct pgscan_khugepaged pgsteal_kswapd \
        pgsteal_direct pgsteal_khugepaged pgfault pgmajfault pgrefill pgactivate pgdeactivate pglazyfree \
        pglazyfreed swpin_zero swpout_zero zswpin zswpout zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout \
        thp_swpout_fallback numa_pages_migrated numa_pte_updates numa_hint_faults",
    memory_node_stat: "anon file kernel_stack pagetables sec_pagetables shmem file_mapped file_dirty file_writeback \
        swapcached anon_thp file_thp shmem_thp inactive_anon active_anon inactive_file active_file unevictable \
        slab_reclaimable slab_unreclaimable workingset_refault_anon workingset_refault_file \
        workingset_activate_anon workingset_activate_file workingset_restore_anon workingset_restore_file \
        workingset_nodereclaim pgdemote_kswapd pgdemote_direct pgdemote_khugepaged pgpromote_success",
    reclaim_takes_options: true,
    io_max_takes_low_keys: false,
    io_cost_ignores_overflow: false,
    fractions_are_read_by_digit: false,
    pids_events_follow_limit: true,
    ..V6_1
};

pub const V7_3: Profile = Profile {
    version: "7.3",
    release: "7.3.8",
    rename_checks_loops_first: true,
    proc_lists_only_v1_controllers: true,
    hides_exiting_processes: true,
    numbers_saturate: true,
    size_suffix_needs_digits: true,
    removal_clears_links: true,
    has_proc_cpuset: false,
    proc_seek_is_signed: false,
    exec_compares_real_ids: false,
    partitions: Partitions::FirstCome,
    strides_are_checked: true,
    scheduler_reserves_time: false,
    cpu_max_wraps: false,
    memory_events: "low high max oom oom_kill oom_group_kill sock_throttled",
    memory_stat: "anon file kernel kernel_stack pagetables sec_pagetables percpu sock vmalloc shmem zswap zswapped \
        zswap_incomp file_mapped file_dirty file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon \
        active_anon inactive_file active_file unevictable slab_reclaimable slab_unreclaimable slab \
        workingset_refault_anon workingset_refault_file workingset_activate_anon workingset_activate_file \
        workingset_restore_anon workingset_restore_file workingset_nodereclaim pgdemote_kswapd pgdemote_direct \
        pgdemote_khugepaged pgdemote_proactive pgsteal_kswapd pgsteal_direct pgsteal_khugepaged pgsteal_proactive \
        pgscan_kswapd pgscan_direct pgscan_khugepaged pgscan_proactive pgrefill pgpromote_success pgscan pgsteal \
        pswpin pswpout pgfault pgmajfault pgactivate pgdeactivate pglazyfree pglazyfreed swpin_zero swpout_zero \
        zswpin zswpout zswpwb thp_fault_alloc thp_collapse_alloc thp_swpout thp_swpout_fallback \
        numa_pages_migrated numa_pte_updates numa_hint_faults",
    memory_node_stat: "anon file kernel_stack pagetables sec_pagetables vmalloc shmem file_mapped file_dirty \
        file_writeback swapcached anon_thp file_thp shmem_thp inactive_anon active_anon inactive_file active_file \
        unevictable slab_reclaimable slab_unreclaimable hugetlb workingset_refault_anon workingset_refault_file \
        workingset_activate_anon workingset_activate_file workingset_restore_anon workingset_restore_file \
        workingset_nodereclaim pgdemote_kswapd pgdemote_direct pgdemote_khugepaged pgdemote_proactive \
        pgsteal_kswapd pgsteal_direct pgsteal_khugepaged pgsteal_proactive pgscan_kswapd pgscan_direct \
        pgscan_khugepaged pgscan_proactive pgrefill pgpromote_success",
    reclaim_takes_max_swappiness: true,
    memory_reset_is_complete: true,
    io_limit_min: 1,
    rdma_max_uses_tokens: true,
    ..V6_12
};
