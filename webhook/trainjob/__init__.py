"""All that is particular to TrainJob, the one kind that has no pod templates of its own.

    model            A TrainJob with its runtime, and the JobSet that Trainer makes from the two
    rendering        Trainer's merge, with `merging`, `plugins` and `sources` (who set each value)
    runtime_patches  The patches that traingate and Kueue keep in a TrainJob; `overrides` is the same for Trainer 2.1
    mutation         Policies' mutations, with `write_through`, and the preemption mode, with `preemption`
    updates          What a user's update of a TrainJob, and Trainer's of its JobSet, gets back
    admitted         Hashes of the JobSet that was judged, and what Trainer's JobSet may therefore have

Nothing here runs a policy or makes a finding. That is the engine's work.
"""
