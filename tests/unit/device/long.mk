.PHONY: sanitize-threads
sanitize-threads: ## The device layer under TSan, in BUILD/threads
	@CMAKE_BUILD_TYPE=None CXXFLAGS='-O0 -g1 -w -fsanitize=thread' $(MAKE) configure BUILD=$(BUILD)/threads
	@cmake --build $(BUILD)/threads --parallel $(JOBS) --target device_test
	@TSAN_OPTIONS=suppressions=tests/unit/device/races.txt setarch -R $(BUILD)/threads/tests/device_test
