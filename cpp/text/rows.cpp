#include "text/rows.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <string>

#if !defined(__cpp_lib_to_chars)  // Clang's library, whose from_chars reads no floats
#include <locale.h>
#if defined(__APPLE__)
#include <xlocale.h>
#endif

#include <cerrno>
#include <cstdlib>
#endif

#include "support/pages.hpp"
#include "support/parallel.hpp"

namespace gridproj {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool ends_line(char c) { return c == '\n' || c == '\r'; }

// Whether all of the text is one number. It is correctly rounded, and the locale has no say.
bool parse_number(std::string_view text, double& value) {
#if defined(__cpp_lib_to_chars)
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  return error == std::errc() && end == text.data() + text.size();
#else
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string copy(text);
  const bool is_lenient =
      copy.find_first_of("+ \t\n\v\f\r") == 0 || copy.find_first_of("xX") != copy.npos;
  char* end;
  errno = 0;
  value = strtod_l(copy.c_str(), &end, plain);
  const bool is_out_of_range = errno == ERANGE && (value == 0 || std::isinf(value));
  return end == copy.c_str() + copy.size() && !is_lenient && !is_out_of_range;
#endif
}

class Parser {
 public:
  Parser(std::string_view text, size_t start, char delimiter, bool spans)
      : text_(text), at_(start), delimiter_(delimiter), spans_(spans) {}

  Rows run(size_t max_rows) {
    constexpr size_t kSample = 1024;  // rows from which to estimate the size of the whole
    const size_t start = at_;
    for (size_t line = 1; at_ < text_.size() && rows_.offsets.size() < max_rows; ++line) {
      if (line % 4096 == 0) checkpoint();
      if (read_line() && rows_.offsets.size() == kSample)
        reserve(std::min(double(max_rows) / kSample, double(text_.size() - start) / (at_ - start)));
    }
    rows_.offsets.push_back(std::min(at_, text_.size()));
    return std::move(rows_);
  }

 private:
  char peek(size_t ahead = 0) const {
    return at_ + ahead < text_.size() ? text_[at_ + ahead] : '\n';
  }
  bool is_blank(char c) const { return c == ' ' || (c == '\t' && delimiter_ != '\t'); }
  bool ends_cell(char c) const {
    return c == delimiter_ || ends_line(c) || (delimiter_ == ' ' && c == '\t');
  }
  void skip_blanks() {
    while (is_blank(peek())) ++at_;
  }
  bool at_spreadsheet_error() const {  // such as #N/A, #REF!, #DIV/0! or #NAME?
    size_t end = 1;
    while ((peek(end) >= 'A' && peek(end) <= 'Z') || peek(end) == '/' || peek(end) == '0') ++end;
    return text_.substr(at_, end) == "#N/A" || (end > 3 && (peek(end) == '!' || peek(end) == '?'));
  }
  bool at_comment() const {
    return (peek() == '#' && !at_spreadsheet_error()) || peek() == '%' ||
           (peek() == '/' && peek(1) == '/');
  }

  void reserve(double times) {
    const auto grow = [&](auto& list) {
      list.reserve(size_t(1.1 * times * double(list.size())));
      prefer_huge_pages(list.data(), list.capacity() * sizeof(list[0]));
    };
    grow(rows_.values), grow(rows_.kinds), grow(rows_.spans), grow(rows_.firsts),
        grow(rows_.offsets);
  }

  // Returns whether the line made a row.
  bool read_line() {
    const size_t start = at_;
    bool filled = false;
    skip_blanks();
    for (bool more = !ends_line(peek()) && !at_comment(); more;) {
      filled |= read_cell() != kEmpty;
      more = peek() == delimiter_;
      at_ += more;
      skip_blanks();
      if (delimiter_ == ' ') more = !ends_line(peek()) && !at_comment();
    }
    while (!ends_line(peek())) ++at_;
    at_ += peek() == '\r' && peek(1) == '\n' ? 2 : 1;
    if (filled) {
      rows_.firsts.push_back(rows_.values.size());
      rows_.offsets.push_back(start);
    } else {
      const size_t kept = rows_.firsts.back();
      rows_.values.resize(kept), rows_.kinds.resize(kept),
          rows_.spans.resize(spans_ ? 2 * kept : 0);
    }
    return filled;
  }

  // A quoted cell may run over lines. A stray quote does not: its cell ends with its line.
  void skip_quoted() {
    constexpr size_t kLongest = 1 << 16;
    const std::string_view rest = text_.substr(at_ + 1, kLongest);
    size_t close = rest.find('"');
    while (close != rest.npos && rest.substr(close + 1).starts_with('"'))  // it stands for one
      close = rest.find('"', close + 2);
    const size_t line = std::min(rest.substr(0, close).find_first_of("\r\n"), rest.size());
    const bool is_closed = close != rest.npos && (close < line || ends_cell(peek(close + 2)));
    at_ += 1 + (is_closed ? close + 1 : line);
  }

  CellKind read_cell() {
    size_t begin = at_;
    const bool quoted = peek() == '"';
    if (quoted) skip_quoted();
    while (!ends_cell(peek())) ++at_;
    size_t end = at_;
    while (end > begin && is_blank(text_[end - 1])) --end;
    if (quoted && end - begin >= 2 && text_[end - 1] == '"') ++begin, --end;

    double value;
    const CellKind kind = classify(text_.substr(begin, end - begin), value);
    rows_.values.push_back(kind <= kLongInteger ? value : NAN);
    rows_.kinds.push_back(kind);
    if (spans_) rows_.spans.push_back(begin), rows_.spans.push_back(end);
    return kind;
  }

  CellKind classify(std::string_view cell, double& value) {
    if (cell.empty()) return kEmpty;
    if (cell.size() > 1 && cell[0] == '+' && cell[1] != '-') cell.remove_prefix(1);
    if (parse_number(cell, value)) {
      if (rows_.decimal_point < 0 && cell.find('.') != cell.npos) rows_.decimal_point = at_;
      const bool is_long =
          std::abs(value) >= 0x1p53 && std::ranges::all_of(cell.substr(1), is_digit);
      return is_long ? kLongInteger : kNumber;
    }
    const size_t comma = cell.find(',');
    if (comma == cell.npos || comma + 1 == cell.size()) return kText;
    scratch_ = cell;
    scratch_[comma] = '.';
    if (!parse_number(scratch_, value)) return kText;
    if (rows_.decimal_comma < 0) rows_.decimal_comma = at_;
    return kNumber;
  }

  const std::string_view text_;
  size_t at_;
  const char delimiter_;
  const bool spans_;
  Rows rows_;
  std::string scratch_;
};

}  // namespace

Rows parse_rows(std::string_view text, size_t start, size_t max_rows, char delimiter, bool spans) {
  return Parser(text, start, delimiter, spans).run(max_rows);
}

}  // namespace gridproj
