import shutil

from tests.support.harnesses import ACP_COMMAND


def prepare(reader):
    shutil.copy(ACP_COMMAND[-1], "pilot_agent.py")
