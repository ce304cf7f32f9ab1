"""A sound graph passes the checking mode, and one that writes past a tensor does not."""

import graphmem
import pytest
import torch
from helpers import capture, mlp

graphmem.torch.enable(check=True)
model, x = mlp(), torch.randn(64, 512, device="cuda")
expected = model(x)
sound, y = capture(lambda: model(x))
sound.replay()
assert torch.allclose(y, expected)


def overrun():
    tensor = torch.empty(250, device="cuda")
    storage = torch._C._construct_storage_from_data_pointer(tensor.data_ptr(), tensor.device, 1016)
    tensor.new_empty(0).set_(storage).fill_(1)


faulty, _ = capture(overrun)
with pytest.raises(RuntimeError, match="overrun: bytes 1000 to 1015 were written, past the end of the 1000-byte"):
    faulty.replay()
sound.replay()
