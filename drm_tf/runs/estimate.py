"""What a dry run finds that a job would cost."""

from dataclasses import dataclass

from drm_tf.wording import aligned, duration


@dataclass(frozen=True)
class Estimate:
    """A job's cost on this machine.

    Attributes:
        seconds: For each part of the job.
        memory_bytes: The most that it holds at once, or 0 where the system doesn't say.
        disk_bytes: What it adds to the run and to the cache or the store.
        card_bytes: The most that it holds on one GPU.
    """

    seconds: dict[str, float]
    memory_bytes: int
    disk_bytes: int
    card_bytes: int = 0
    notes: tuple[str, ...] = ()

    @property
    def hours(self) -> float:
        return sum(self.seconds.values()) / 3600

    def then(self, other: "Estimate") -> "Estimate":
        """The cost of both jobs, one after the other."""
        both = self.seconds | other.seconds
        return Estimate(
            {part: self.seconds.get(part, 0) + other.seconds.get(part, 0) for part in both},
            max(self.memory_bytes, other.memory_bytes),
            self.disk_bytes + other.disk_bytes,
            max(self.card_bytes, other.card_bytes),
            self.notes + other.notes,
        )

    def __str__(self) -> str:
        if not self.seconds:
            return "Nothing is left to train."
        parts = [(f"  {part.capitalize()}", duration(time)) for part, time in self.seconds.items()]
        sizes = {
            "Memory": self.memory_bytes,
            "GPU memory": self.card_bytes,
            "Disk": self.disk_bytes,
        }
        rows = [("Hours", f"{self.hours:.2f}"), *parts]
        rows += [(name, f"{size / 1e9:.2f} GB") for name, size in sizes.items() if size]
        return "\n".join([aligned(rows), *self.notes, "This was a dry run, and left no run."])
