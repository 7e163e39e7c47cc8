.PHONY: rehearse-gpu-kit
rehearse-gpu-kit: gpu-kit ## Every mode of the unpacked GPU kit on softgpu, and a hang; installs the frameworks in .deps
	@test -x .deps/python/bin/pip || python3 -m venv .deps/python
	@.deps/python/bin/pip install --quiet --requirement samples/requirements.txt
	@test -x .deps/frameworks/bin/pip || python3 -m venv .deps/frameworks
	@.deps/frameworks/bin/pip install --quiet torch==2.11.0 jax numpy
	tests/kit/rehearse.sh $(BUILD)/hkc-gpu-kit.tar.gz .deps/python/bin/python .deps/frameworks/bin/python
