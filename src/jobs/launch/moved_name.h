// A job's made-up name depends on its working directory, so a job that has moved must find its old one.
#pragma once

#include <string>
#include <vector>

namespace hkc::jobs {

// The made-up name under which `command` has images or a journal in `image_folder`. That is job_name()'s,
// unless the job only has them from before its folder was moved here.
std::string name_to_resume(const std::string& image_folder, const std::vector<std::string>& command);

}  // namespace hkc::jobs
