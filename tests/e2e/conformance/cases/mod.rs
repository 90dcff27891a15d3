//! The cases, each written once for any connector in either role.

pub mod counts;
pub mod kills;
pub mod outages;
pub mod refusals;

/// Makes a test of every case for a `Connector`, in the modules `as_reader` and `as_writer`.
macro_rules! conformance_tests {
    ($connector:ident) => {
        $crate::conformance::cases::conformance_tests!($connector, as_reader, Reader);
        $crate::conformance::cases::conformance_tests!($connector, as_writer, Writer);
    };
    ($connector:ident, $module:ident, $role:ident) => {
        mod $module {
            $crate::conformance::cases::test_each!(
                $connector,
                $role,
                [
                    counts::each_record_is_written_or_stored_whatever_the_threads,
                    counts::a_few_records_are_each_written_or_stored,
                    counts::an_input_that_is_all_dirty_is_all_stored,
                    counts::an_input_with_no_records_draws_a_warning,
                    counts::a_limit_stops_at_the_same_record_whatever_the_threads,
                    counts::a_raised_limit_lets_a_stopped_job_go_on,
                    counts::a_dry_run_counts_applies_the_limits_and_changes_nothing,
                    refusals::an_odd_row_costs_at_most_itself,
                    refusals::a_limit_counts_refused_rows_in_order_among_the_others,
                    kills::a_kill_and_resume_gives_each_row_as_often_as_promised,
                    kills::a_signal_settles_what_was_read_and_the_job_resumes,
                    outages::an_outage_loses_nothing_and_a_long_one_is_exit_1,
                ]
            );
        }
    };
}

macro_rules! test_each {
    ($connector:ident, $role:ident, [$($area:ident::$case:ident,)*]) => {
        use $crate::conformance::{cases, job::Role};
        $(
            #[test]
            fn $case() {
                cases::$area::$case::<super::$connector>(Role::$role);
            }
        )*
    };
}

pub(super) use {conformance_tests, test_each};
