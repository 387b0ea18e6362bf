"""A small simulation in OpenMM, for the speed benchmark: `molecules.py STEPS`.

64 polar molecules of two atoms move in a periodic box. Each step is a few short launches. The last line printed is
the seconds that one step took.
"""

import ctypes
import itertools
import os
import random
import sys
import time

import openmm

MOLECULES_ACROSS, BOX_NM, BOND_NM = 4, 2.0, 0.11
DEVICE_TYPES = {"cpu": 2, "gpu": 4}


def platform_index() -> int:
    """The first OpenCL platform that has a device of the type in SPEED_DEVICE."""
    loader = ctypes.CDLL("libOpenCL.so.1")
    wanted = ctypes.c_uint64(DEVICE_TYPES[os.environ.get("SPEED_DEVICE", "cpu")])
    platforms, count = (ctypes.c_void_p * 16)(), ctypes.c_uint()
    loader.clGetPlatformIDs(len(platforms), platforms, None)
    for index, platform in enumerate(platforms):
        if platform and loader.clGetDeviceIDs(ctypes.c_void_p(platform), wanted, 0, None, ctypes.byref(count)) == 0:
            return index
    sys.exit("no OpenCL device of that type")


def main(steps: int) -> None:
    """Builds the system and integrates it."""
    system, bonds, pairs = openmm.System(), openmm.HarmonicBondForce(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors((BOX_NM, 0, 0), (0, BOX_NM, 0), (0, 0, BOX_NM))
    pairs.setNonbondedMethod(openmm.NonbondedForce.CutoffPeriodic)
    pairs.setCutoffDistance(0.45 * BOX_NM)
    jitter, positions = random.Random(7), []
    for cell in itertools.product(range(MOLECULES_ACROSS), repeat=3):
        x, y, z = ((place + jitter.uniform(0.45, 0.55)) * BOX_NM / MOLECULES_ACROSS for place in cell)
        positions += [openmm.Vec3(x, y, z), openmm.Vec3(x, y, z + BOND_NM)]
        carbon, oxygen = system.addParticle(12), system.addParticle(16)
        pairs.addParticle(0.25, 0.26, 0.35)
        pairs.addParticle(-0.25, 0.24, 0.45)
        pairs.addException(carbon, oxygen, 0, 1, 0)
        bonds.addBond(carbon, oxygen, BOND_NM, 250_000)
    system.addForce(bonds)
    system.addForce(pairs)

    integrator = openmm.VerletIntegrator(0.001)
    properties = {"OpenCLPlatformIndex": str(platform_index()), "DeviceIndex": "0", "Precision": "single"}
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("OpenCL"), properties)
    context.setPositions(positions)
    # The first step builds most of the programs.
    integrator.step(1)
    began = time.monotonic()
    integrator.step(steps - 1)
    print(context.getState(getEnergy=True).getPotentialEnergy())
    print((time.monotonic() - began) / (steps - 1))


if __name__ == "__main__":
    main(int(sys.argv[1]))
