{# The function that applies one update. #}
{% macro combine() -%}
  {{ {"add": "max", "mul": "min"}.get(k.reduction, k.reduction) if out.kind == "bool" else k.reduction }}_{{ out.kind }}
{%- endmacro %}
