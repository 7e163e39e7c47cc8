#include "src/base/codec.h"

#include <gmock/gmock.h>

#include <random>

namespace hkc {
namespace {

using namespace std::string_literals;
using testing::HasSubstr;

enum class Colour { red, green };
constexpr Colour last_value(Colour) { return Colour::green; }

// A record as it was released, and as a later release has it.
struct OldPart {
  int32_t number = 0;
  std::string text;

  bool operator==(const OldPart&) const = default;
  void fields(auto& io) { io.fixed(number, text); }
};
struct NewPart {
  int32_t number = 0;
  std::string text;
  std::vector<int> added{7};

  bool operator==(const NewPart&) const = default;
  void fields(auto& io) {
    io.fixed(number, text);
    io(added);
  }
};

// Has a part in each place where a record can be, and something after it.
template <class Part>
struct Whole {
  Part nested;
  std::vector<Part> list;
  std::optional<Part> optional;
  Hash hash;
  Colour colour = Colour::red;

  bool operator==(const Whole&) const = default;
  void fields(auto& io) { io.fixed(nested, list, optional, hash, colour); }
};

template <class Part>
Whole<Part> sample() {
  return {{-1, "a"}, {{2, ""}, {300, "bc"}}, Part{4, "d"}, {UINT64_MAX, 5}, Colour::green};
}

// The parameter is true for the fixed layout.
class Codec : public testing::TestWithParam<bool> {
 protected:
  static std::string bytes_of(const auto& value) { return GetParam() ? encode_fixed(value) : encode(value); }
  template <class T>
  static Result<T> read(std::string_view bytes) {
    return attempt([&] { return GetParam() ? decode_fixed<T>(bytes, "it") : decode<T>(bytes, "it"); });
  }
};
INSTANTIATE_TEST_SUITE_P(BothLayouts, Codec, testing::Bool());

TEST_P(Codec, OlderRecordsLeaveLaterFieldsAtTheirDefaults) {
  EXPECT_EQ(read<NewPart>(bytes_of(OldPart{1, "a"})).value(), (NewPart{1, "a", {7}}));
  EXPECT_EQ(read<Whole<NewPart>>(bytes_of(sample<OldPart>())).value(), sample<NewPart>());
}

TEST_P(Codec, LaterFieldsComeBackFromEveryPlace) {
  Whole<NewPart> whole = sample<NewPart>();
  whole.nested.added = {};
  whole.list[0].added = {1, 2};
  whole.optional->added = {-3};
  EXPECT_EQ(read<Whole<NewPart>>(bytes_of(whole)).value(), whole);
}

TEST_P(Codec, FieldsOfALaterReleaseAreRefusedInEveryPlace) {
  const auto complaint = []<class T>(const T&, const auto& newer) {
    return read<T>(bytes_of(newer)).error().what;
  };
  constexpr const char* kTooNew = "it comes from a later release of hkc";
  const NewPart newer{.added = {8}};
  EXPECT_EQ(complaint(OldPart{}, newer), kTooNew);
  EXPECT_EQ(complaint(Whole<OldPart>{}, Whole<NewPart>{newer}), kTooNew);
  EXPECT_EQ(complaint(std::vector<OldPart>{}, std::vector{newer}), kTooNew);
  EXPECT_EQ(complaint(std::optional<OldPart>{}, std::optional(newer)), kTooNew);
}

// Inside a list, since an outermost compact record that is cut between fields looks like an older one.
TEST_P(Codec, EveryTruncationIsRefused) {
  const std::string bytes = bytes_of(std::vector{sample<OldPart>()});
  for (size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_EQ(read<std::vector<Whole<OldPart>>>(bytes.substr(0, size)).error().what,
              "it is damaged or cut short")
        << size;
  }
}

TEST_P(Codec, NumbersOutOfRangeAreRefused) {
  EXPECT_FALSE(read<bool>(bytes_of(2)));
  EXPECT_FALSE(read<Colour>(bytes_of(2)));
  EXPECT_FALSE(read<Colour>(bytes_of(-1)));
  EXPECT_FALSE(read<uint32_t>(bytes_of(-1)));
  EXPECT_FALSE(read<int32_t>(bytes_of(UINT32_MAX)));
  EXPECT_FALSE(read<std::string>(bytes_of(UINT64_MAX)));
  EXPECT_FALSE(read<std::vector<OldPart>>(bytes_of(UINT64_MAX)));
}

TEST_P(Codec, DamageGivesAnErrorOrAnotherValue) {
  const std::string sound = bytes_of(sample<OldPart>());
  std::mt19937_64 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = sound;
    const size_t at = random() % bytes.size();
    bytes[at] = static_cast<char>(bytes[at] ^ (1 + random() % 255));
    const Result<Whole<OldPart>> whole = read<Whole<OldPart>>(bytes);
    if (whole) {
      ASSERT_NE(*whole, sample<OldPart>()) << round;
    } else {
      ASSERT_THAT(whole.error().what, testing::AnyOf(HasSubstr("damaged"), HasSubstr("later release")))
          << round;
    }
  }
}

// Stored files hold these bytes, so they can never change.
TEST(CodecLayouts, AreAsDocumented) {
  EXPECT_EQ(encode(std::vector{OldPart{300, "a"}}),
            "\x01\x04\xac\x02\x01"
            "a");
  const std::string fixed =
      "\x2c\x01\0\0\0\0\0\0\x01\0\0\0\0\0\0\0"
      "a"s;
  EXPECT_EQ(encode_fixed(OldPart{300, "a"}), fixed);
  EXPECT_EQ(encode_fixed(NewPart{300, "a"}), fixed);
  // The first release reads the start of this, and ignores the rest.
  EXPECT_EQ(encode_fixed(NewPart{300, "a", {8}}), fixed +
                                                      "HKCMORE\n\xac\x02\x01"
                                                      "a\x01\x08");
}

TEST(CodecLayouts, ACompactNumberHasAtMost64Bits) {
  const auto read = [](char last) {
    return attempt([&] { return decode<uint64_t>(std::string(9, '\xff') + last, "it"); });
  };
  EXPECT_EQ(read(1).value(), UINT64_MAX);
  EXPECT_FALSE(read(2));
  EXPECT_FALSE(read('\x81'));
}

}  // namespace
}  // namespace hkc
