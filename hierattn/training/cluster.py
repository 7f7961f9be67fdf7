"""Where training runs: one device, all of a machine's, or several workers that share the run directory."""

import json
import os
import signal
from collections.abc import Callable
from typing import TypeVar

import tensorflow as tf

from hierattn.config.schema import Config
from hierattn.system.errors import UserError

T = TypeVar("T")


class Cluster:
    """The devices and workers that train together. It must be made before any other TensorFlow operation runs."""

    def __init__(self, config: Config | None = None) -> None:
        """Without settings, it has one device."""
        config = config or Config()
        runtime = config.runtime
        self.is_chief, self.workers = True, 1
        if runtime.cpu_devices > 1:
            devices = [tf.config.LogicalDeviceConfiguration()] * runtime.cpu_devices
            tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], devices)
        if runtime.distribute == "multi_worker":
            self.strategy = self._join()
        elif runtime.distribute == "mirrored":
            devices = tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")
            self.strategy = tf.distribute.MirroredStrategy([device.name for device in devices])
        else:
            self.strategy = tf.distribute.get_strategy()
        replicas = self.strategy.num_replicas_in_sync
        for name, phase in config.phases.items():
            if phase.batch_size % replicas:
                raise UserError(
                    f"phases.{name}.batch_size is {phase.batch_size}, which {replicas} replicas cannot share evenly"
                )
        self._sum = tf.function(
            lambda x: self.strategy.reduce("SUM", self.strategy.run(tf.identity, (x,)), None), autograph=False
        )

    def _join(self) -> tf.distribute.Strategy:
        try:
            settings = json.loads(os.environ["TF_CONFIG"])
            jobs, task = settings["cluster"], settings["task"]
            self.workers = sum(len(jobs.get(job, [])) for job in ("chief", "worker"))
            self.is_chief = task["type"] == ("chief" if "chief" in jobs else "worker") and int(task["index"]) == 0
            strategy = tf.distribute.MultiWorkerMirroredStrategy()
            signal.signal(
                signal.SIGTERM, signal.getsignal(signal.SIGTERM)
            )  # The strategy's preemption notifier replaced our handler.
            return strategy
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            example = '{"cluster": {"worker": ["host1:2222", "host2:2222"]}, "task": {"type": "worker", "index": 0}}'
            raise UserError(f"runtime.distribute=multi_worker needs TF_CONFIG, such as {example} ({error!r})") from None

    def call(self, function: Callable[[], T]) -> T:
        """Calls the function where it can take gradients of distributed weights, and gives one replica's result."""
        results: list[T] = []
        self.strategy.run(lambda: results.append(function()))
        return results[0]

    def any(self, flag: bool) -> bool:
        """True if the flag is set on any worker. Every worker waits here for the others."""
        return flag if self.workers == 1 else bool(self._sum(tf.constant(float(flag))) > 0)

    def wait(self) -> None:
        self.any(False)
