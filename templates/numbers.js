// Reads a typed number as `rulekit score` reads the cell of a CSV file. The grammar is that of
// io/tables/numbers.py, and the choices are those of io/tables/for_schema.py.
function numberReader({ patterns, lookalikes, signs, symbolOfCode, blanks }) {
  function compile(name, flags) {
    const source = patterns[name].replaceAll("(?P<", "(?<").replace(/\(\?P=(\w+)\)/g, "\\k<$1>");
    return new RegExp(`^(?:${source})$`, flags);
  }
  const [NUMBER, CURRENCY_DASH] = [compile("number"), compile("currencyDash")];
  const [WITH_POINT, WITH_COMMA] = [compile("withPoint"), compile("withComma")];
  const PLAIN = /^-?[0-9]+\.[0-9]+$/;
  const INFINITY = compile("infinity", "i");

  // Gives the text's value under each decimal mark, which may be NaN, and its unit.
  function parse(text) {
    const plain = [...text].map((each) => lookalikes[each] ?? each).join("");
    const parts = NUMBER.exec(plain.replace(/ +/g, " "))?.groups;
    if (!parts) {
      let value = CURRENCY_DASH.test(text) ? 0 : NaN;
      if (INFINITY.test(text)) value = text.startsWith("-") ? -Infinity : Infinity;
      return { withPoint: value, withComma: value, unit: "" };
    }
    const sign = signs[parts.outer_left + parts.inner_left + parts.inner_right + parts.outer_right];
    const unit = parts.prefix ?? parts.suffix ?? "";
    const exponent = Number(parts.exponent ?? 0) - (unit === "%" ? 2 : 0);
    const valueBy = (pattern) => {
      const digits = pattern.exec(parts.digits)?.groups;
      if (!digits || sign === undefined || (parts.prefix && parts.suffix)) return NaN;
      return Number(`${sign}${digits.whole.replace(/\D/g, "")}.${digits.fraction || 0}e${exponent}`);
    };
    const withPoint = valueBy(WITH_POINT);
    const hasThousands = ["$", "£"].includes(parts.prefix) && text.includes(",");
    const withComma = hasThousands && !Number.isNaN(withPoint) ? NaN : valueBy(WITH_COMMA);
    return { withPoint, withComma, unit };
  }

  function choose(text, { withPoint, withComma }, input) {
    if (Number.isNaN(withPoint)) return withComma;
    if (Number.isNaN(withComma) || withPoint === withComma) return withPoint;
    // The text is one such as 1,234 or 1.234.
    if (PLAIN.test(text) && !input.groupsWithPoints) return withPoint;
    const hasPoint = Math.abs(withPoint) < Math.abs(withComma);
    const [decimals, thousands] = hasPoint ? [withPoint, withComma] : [withComma, withPoint];
    if (input.decimal === (hasPoint ? "." : ",")) return decimals;
    const mayBeThousands = Math.abs(thousands) <= input.mostThousands;
    return mayBeThousands && (input.decimal || input.places < 3) ? thousands : withPoint;
  }

  const currencyOf = (unit) => symbolOfCode[unit] ?? unit;

  // Gives a `number`, or else the `text` that a note quotes, which is empty for a blank.
  return (typed, input) => {
    const text = typed.trim();
    const coded = input.words.find(([word]) => word.toLowerCase() === text.toLowerCase());
    if (coded) return { number: coded[1] };
    if (!text || blanks.split("_").includes(text)) return { text: "" };
    const parsed = parse(text);
    const number = choose(text, parsed, input);
    if (Number.isNaN(number)) return { text };
    if (parsed.unit && input.symbol && currencyOf(parsed.unit) !== currencyOf(input.symbol)) {
      return { text: `${text} (the book has ${input.symbol})` };
    }
    const [low, high] = input.refusedPercentages ?? [];
    if (parsed.unit === "%" && low <= number && number <= high) {
      return { text: `${text} (the book has no percent sign)` };
    }
    const places = input.fractionPlaces;
    if (places !== null && number > 0 && number < 1 && !input.special.includes(number)) {
      if (Number(number.toFixed(places)) !== number) return { text: `${number}`, isFraction: true };
    }
    return { number };
  };
}
