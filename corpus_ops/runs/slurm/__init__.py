"""Building on a Slurm cluster. Slurm schedules the jobs; this package only submits them and watches.

A job builds one batch, or publishes. It reads its assignment from the store and writes its report there, so a node
needs nothing but the package and the store. Slurm's queue is the only record of which jobs are alive. A job's
name says who owns it, and so a process that starts later finds the jobs again.

    commands       sbatch, squeue, scancel and scontrol
    instructions   what a job is told, and what it reports
    job            what runs on a node
    endings        what follows when a job has ended
    jobs           submitting one owner's jobs, and finding them in the queue
    results        reading their reports, receipts and releases
    heartbeat      the record that a run's jobs are being watched
    driver, watch  the driver of `corpus-ops run`, and its loop over one phase; a DAG's tasks use the rest
"""
