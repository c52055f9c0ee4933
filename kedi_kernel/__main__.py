"""`python -m kedi_kernel -f FILE` starts the kernel, and `python -m kedi_kernel install` registers it."""

import os
import sys


def main() -> None:
    # A user's `random.py` must not shadow what start-up imports. IPython puts the directory back afterwards.
    if sys.path[0] in ("", os.getcwd()):
        del sys.path[0]

    if sys.argv[1:2] == ["install"]:
        from kedi_kernel.install import install

        install(sys.argv[2:])
    else:
        from kedi_kernel.startup import importing, leave_out_the_debugger

        with importing():
            leave_out_the_debugger()
            from ipykernel.kernelapp import IPKernelApp

            from kedi_kernel.kernel import KediKernel

        IPKernelApp.launch_instance(kernel_class=KediKernel, outstream_class="kedi_kernel.streams.Stream")


if __name__ == "__main__":
    main()
