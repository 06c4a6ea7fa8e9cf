import pytest

from w2v.runtime.kernel import list_supported_kernels


@pytest.fixture(params=list_supported_kernels())
def each_kernel(request, monkeypatch):
    monkeypatch.setenv("W2V_KERNEL", request.param)
