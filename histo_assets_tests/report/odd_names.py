SCRIPT = "<script>document.title='run'</script>"
FORMULA = "=1+1"
QUOTED = 'O\'Neil "q" $x^$ `a`'
CATEGORY = "=<img src=x onerror=alert(1)>"
COHORT = "=<b>'{0}\"$x^$</b>"
